"""Mapping between a label file's frame numbers and the images of an image sequence.

If the numbers in the image file names are sparse (not consecutive), label files use those numbers.
Otherwise the sequence is treated as a video, with frames counted from 0.
"""

from functools import lru_cache

import numpy as np

from ..errors import FormatError
from ..text import format_count
from ..tracks.timebase import Timebase
from .frame_mapping import END_TOLERANCE_FRAMES, FrameMapper

NO_IMAGE = -1
COMMON_FRAME_RATES = (25, 24, 30, 50, 60)
_CHOLEC80_FPS = 25
_MISMATCH_MESSAGE = "it seems to count the pictures in another way. Number them alike"
_MATCHED_BY_NAME_NOTE = "Matched its frames to the numbers in the pictures' names."


def get_sparse_image_numbers(timebase: Timebase) -> np.ndarray | None:
    """Return the image numbers if they are not consecutive, else None."""
    numbers = timebase.image_numbers
    return numbers if numbers is not None and numbers[-1] - numbers[0] >= len(numbers) else None


def to_label_file_frames(timebase: Timebase, frames: np.ndarray) -> np.ndarray:
    """Return the numbers that a label file uses for the frame indices `frames`."""
    numbers = get_sparse_image_numbers(timebase)
    return frames if numbers is None else numbers[frames]


def to_label_file_span(timebase: Timebase, start: int, stop: int) -> tuple[int, int]:
    numbers = get_sparse_image_numbers(timebase)
    return (start, stop) if numbers is None else (int(numbers[start]), int(numbers[stop - 1]) + 1)


def find_frames_after_gaps(timebase: Timebase) -> np.ndarray:
    numbers = get_sparse_image_numbers(timebase)
    step = _get_number_step(timebase)
    return np.empty(0, np.int64) if numbers is None else np.flatnonzero(np.diff(numbers) > step) + 1


@lru_cache(maxsize=1)  # called once per table row
def _get_number_step(timebase: Timebase) -> int:
    numbers = get_sparse_image_numbers(timebase)
    return 1 if numbers is None else int(np.diff(numbers).min())


def _format_numbers(numbers: np.ndarray) -> str:
    leading_text = ", ".join(map(str, numbers[:3]))
    return leading_text if len(numbers) <= 3 else f"{leading_text}... {numbers[-1]}"


def _create_mismatch_error(file_frames: np.ndarray, numbers: np.ndarray, problem: str) -> FormatError:
    file_text, image_text = _format_numbers(file_frames), _format_numbers(numbers)
    return FormatError(f"it has the numbers {file_text}, and the image file names have {image_text}: {problem}.")


def find_image_frames(mapper: FrameMapper, file_frames: np.ndarray, item_noun: str) -> np.ndarray:
    """Return the frame index of the image with each number, or `NO_IMAGE`. Notes call an element `item_noun`."""
    numbers = mapper.timebase.image_numbers
    assert numbers is not None
    indices = np.minimum(numbers.searchsorted(file_frames), len(numbers) - 1)
    has_image = numbers[indices] == file_frames
    missing = np.sort(file_frames[~has_image])
    if len(file_frames) and len(missing) == len(file_frames):
        raise _create_mismatch_error(file_frames, numbers, "none is the same")
    is_one_per_image = len(file_frames) == len(numbers) > np.ptp(file_frames) and file_frames.min() <= 1
    max_missing_count = 0 if get_sparse_image_numbers(mapper.timebase) is None else len(file_frames) // 2
    if is_one_per_image and len(missing) > max_missing_count:
        raise _create_mismatch_error(file_frames, numbers, _MISMATCH_MESSAGE)
    mapper.add_note(f"Matched its {item_noun}s to the numbers in the pictures' names.")
    if len(missing):
        count_text = format_count(len(missing), item_noun)
        mapper.add_note(f"Left out {count_text} without a picture: {_format_numbers(missing)}.")
    return np.where(has_image, indices, NO_IMAGE)


def check_last_number(timebase: Timebase, last_number: int, location: str) -> None:
    """Raise if `last_number` is far past the last image: the file is for another recording or numbering."""
    numbers = timebase.image_numbers
    assert numbers is not None
    if last_number >= numbers[-1] + (END_TOLERANCE_FRAMES + 1) * _get_number_step(timebase):
        raise FormatError(f"{location}: frame {last_number} lies beyond the pictures ({_format_numbers(numbers)}).")


def infer_frame_offset(mapper: FrameMapper, min_number: int, max_number: int) -> int:
    """Return the file's number for frame 0 of a video or consecutive sequence, given its range of frame numbers."""
    numbers, frame_count = mapper.timebase.image_numbers, mapper.timebase.frame_count
    if numbers is None or numbers[0] == 0:
        return 0
    if min_number >= numbers[0] and frame_count <= max_number <= numbers[-1] + END_TOLERANCE_FRAMES:
        mapper.add_note(_MATCHED_BY_NAME_NOTE)
        return int(numbers[0])
    mapper.add_note(f"Counted its frames from 0, so frame 0 is the picture numbered {numbers[0]}.")
    return 0


def map_file_spans(mapper: FrameMapper, spans: list[tuple[int, int]], locations: list[str]) -> list[tuple[int, int]]:
    """Return the frame ranges of a file's `spans`. `locations` gives the file position of each, for errors."""
    if not spans:
        return []
    timebase, (starts, stops) = mapper.timebase, np.array(spans).T
    if (numbers := get_sparse_image_numbers(timebase)) is None:
        offset = infer_frame_offset(mapper, int(starts.min()), int(stops.max()) - 1)
        pairs = zip(spans, locations, strict=True)
        return [mapper.map_frames(start - offset, stop - offset, location) for (start, stop), location in pairs]
    for (start, stop), location in zip(spans, locations, strict=True):
        if not 0 <= start <= stop:
            raise FormatError(f"{location}: frames {start} to {stop} are not an interval.")
        check_last_number(timebase, stop - 1, location)
    frame_spans = numbers.searchsorted(np.array(spans))
    empty_count = int(((frame_spans[:, 0] == frame_spans[:, 1]) & (starts < stops)).sum())
    if empty_count == len(spans) or (empty_count and _get_number_step(timebase) > 1 and stops.max() <= len(numbers)):
        raise _create_mismatch_error(np.unique(spans), numbers, _MISMATCH_MESSAGE)
    mapper.add_note(_MATCHED_BY_NAME_NOTE)
    if empty_count:
        mapper.add_note(f"Left out {format_count(empty_count, 'interval')} without a picture.")
    return [(start, stop) for start, stop in frame_spans.tolist()]


def infer_frames_per_image(mapper: FrameMapper, file_frames: np.ndarray) -> int | None:
    """Return the video frames per image if `file_frames` count video frames and the sequence has 1 image per second.

    Cholec80's tables are numbered this way. Return None in any other case.
    """
    timebase, numbers = mapper.timebase, mapper.timebase.image_numbers
    if numbers is None or len(file_frames) < 2 or abs(timebase.fps - 1) > 0.01 or _get_number_step(timebase) > 1:
        return None
    has_gaps, stride = get_sparse_image_numbers(timebase) is not None, int(np.gcd.reduce(file_frames))
    starts_at_video_start = numbers[0] <= (0 if has_gaps else 1)
    if file_frames[-1] <= numbers[-1] + END_TOLERANCE_FRAMES:
        if stride == _CHOLEC80_FPS and starts_at_video_start and file_frames[-1] + stride < numbers[-1]:
            problem = "they may count pictures, or a video's frames at 25 a second. Give the table one row per picture"

            raise _create_mismatch_error(file_frames, numbers, problem)
        return None
    duration_seconds = numbers[-1] + 1 if has_gaps else len(numbers)
    has_every_frame = file_frames[0] == 0 and file_frames[-1] + 1 == len(file_frames)
    rates = [rate for rate in COMMON_FRAME_RATES if rate == stride or has_every_frame]
    error_by_rate = {rate: abs((file_frames[-1] + stride) / rate - duration_seconds) for rate in rates}
    matching_rates = [rate for rate in rates if error_by_rate[rate] <= END_TOLERANCE_FRAMES or stride == _CHOLEC80_FPS]
    if not matching_rates:
        return None
    if not starts_at_video_start:
        raise _create_mismatch_error(file_frames, numbers, "it is unknown which picture shows the video's first second")
    rate = min(matching_rates, key=error_by_rate.__getitem__)
    mapper.add_note(f"Took its frames as a video's, at {rate} a second, and the pictures as one for each second.")
    return rate
