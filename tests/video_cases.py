"""The video files and encodings that all frame-reading tests share."""

import numpy as np
from helpers import EDGE_CASE_VIDEO_DIRECTORY, encode_number_image

from napari_zibnet.api.project import get_store
from napari_zibnet.project.cache import clear_cache
from napari_zibnet.video.recording import Video, open_part

# By file name: the number that each decoded frame encodes.
EXPECTED_FRAME_NUMBERS = {
    path.name: list(range(200)) for path in sorted(EDGE_CASE_VIDEO_DIRECTORY.iterdir()) if path.name != "no_moov.mp4"
} | {
    "cut_short.mp4": list(range(98)),
    "dropped.avi": [*range(50), *range(60, 200)],
    "edit_list.mp4": list(range(13, 200)),
    "mid_gop.ts": list(range(25, 200)),
    "part0.mp4": list(range(75)),
    "part1.mp4": list(range(75, 150)),
    "part2.mp4": list(range(150, 200)),
}


ENCODINGS = [
    ("libx264", ".mp4", {"x264-params": "keyint=40:bframes=5:b-pyramid=normal:open-gop=1:b-adapt=0:scenecut=0"}),
    ("libx264", ".mkv", {"x264-params": "keyint=20:intra-refresh=1"}),
    ("libx264", ".mp4", {"x264-params": "keyint=20:intra-refresh=1"}),
    ("libx264", ".m2ts", {"x264-params": "keyint=33:open-gop=1"}),
    ("libx264", ".flv", {"g": "33"}),
    ("libx264", ".h264", {"g": "33"}),
    ("libx264", ".h264", {"x264-params": "keyint=33:open-gop=1"}),
    ("libx265", ".hevc", {"x265-params": "keyint=24:log-level=0"}),
    ("mpeg2video", ".m2v", {"g": "15", "bf": "2"}),
    ("libx265", ".ts", {"x265-params": "keyint=24:temporal-layers=3:log-level=0"}),
    ("libvpx-vp9", ".webm", {"g": "40", "auto-alt-ref": "1"}),
    ("mpeg4", ".avi", {"g": "20", "bf": "2"}),
    ("mpeg2video", ".ts", {"g": "15", "bf": "2"}),
    ("mpeg2video", ".vob", {"g": "15", "bf": "2", "b": "4M"}),
]


def render_moving_noise(number):
    texture = np.random.default_rng(0).integers(0, 255, (48, 400, 3), np.uint8)
    return np.vstack([encode_number_image(number), texture[:, number : number + 96]])


def add_legacy_video(project, path):
    """Add the video at `path` as project formats 1 and 2 did, with its fingerprint as its uid."""
    with Video([open_part(path, 1, is_legacy=True)]) as video:
        record = project.videos.add(video)
    get_store(project).database.execute("UPDATE videos SET uid = fingerprint WHERE id = ?", record.id)
    clear_cache(project.path)
    return project.videos.get_by_id(record.id)
