"""The time from a file's start, which media players show as 0, to its first video frame."""

from pathlib import Path

import av

from .container import Demuxer


def read_start_delay(path: Path, first_frame_us: int) -> float:
    """Return the delay in seconds. `first_frame_us` is `FrameIndex.timestamps_us[0]`."""
    with Demuxer(path) as demuxer:
        start_time = demuxer.container.start_time
        # AVI stores no presentation timestamps: a late first frame is only the decoder's reordering delay.
        if start_time is None or demuxer.format_name == "avi":
            return 0.0
        return max(first_frame_us / 1e6 - max(start_time, 0) / av.time_base, 0.0)
