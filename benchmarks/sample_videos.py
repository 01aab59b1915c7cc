"""Surgical video at a given height and duration, made from the two 32-second clips."""

from pathlib import Path

import av
from common import WORK_DIRECTORY


def create_looped_video(data_directory: Path, height: int, loop_count: int) -> Path:
    """Return a file with 64 s of H.264 at x264's default keyframe interval, remuxed `loop_count` times."""
    path = WORK_DIRECTORY / f"footage-{height}p-x{loop_count}.mp4"
    if not path.exists():
        WORK_DIRECTORY.mkdir(exist_ok=True)
        temporary_path = path.with_suffix(".partial.mp4")
        if loop_count == 1:
            _encode_clips(sorted((data_directory / "clips").glob("*.mp4")), temporary_path, height)
        else:
            repeat_video(create_looped_video(data_directory, height, 1), temporary_path, loop_count)
        temporary_path.rename(path)
    return path


def _encode_clips(clips: list[Path], path: Path, height: int) -> None:
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 25, {"preset": "faster"}, height=height, width=round(height * 8 / 9) * 2)
        stream.thread_type = "AUTO"
        for clip in clips:
            with av.open(str(clip)) as source:
                for frame in source.decode(video=0):
                    planes = frame.reformat(stream.width, stream.height, "yuv420p").to_ndarray()
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        output.mux(stream.encode())


def repeat_video(source_path: Path, path: Path, loop_count: int) -> None:
    with av.open(str(source_path)) as source, av.open(str(path), "w") as output:
        source_stream = source.streams.video[0]
        stream = output.add_stream_from_template(source_stream)
        packets = [
            (bytes(packet), packet.pts, packet.dts, packet.duration, packet.is_keyframe)
            for packet in source.demux(source_stream)
            if packet.size
        ]
        for offset in range(0, loop_count * source_stream.duration, source_stream.duration):
            for content, pts, dts, duration, is_keyframe in packets:
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.is_keyframe = stream, source_stream.time_base, is_keyframe
                packet.pts, packet.dts, packet.duration = pts + offset, dts + offset, duration
                output.mux(packet)
