"""Mapping of a CVAT task's or job's range and images to the video's frames."""

import re
from collections import Counter
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from ...errors import FormatError, Remedy
from ...tracks.spans import EMPTY_SPANS, PRESENT, Spans
from ...tracks.timebase import Timebase
from ..base import ReadOptions
from ..frame_mapping import FrameMapper, check_frames_are_not_seconds
from ..image_numbers import NO_IMAGE, find_image_frames, get_sparse_image_numbers, infer_frame_offset
from .document import NO_FRAME_NUMBER, CvatImages, CvatTrack

type StartsAndStops = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class CvatTask:
    element: Element
    frame_offset: int = 0  # added to this task's frame numbers in a project's export

    def _get_text(self, tag: str) -> str:
        return self.element.findtext(f".//{tag}", "").strip()

    @property
    def name(self) -> str:
        return self.element.findtext("name", "").strip()

    @property
    def source(self) -> str:
        return self._get_text("source")

    @property
    def is_video_task(self) -> bool:
        return self._get_text("mode") == "interpolation"

    @property
    def is_job(self) -> bool:
        return self.element.find("job") is not None

    @property
    def start_frame(self) -> int:
        return int(self._get_text("start_frame") or 0)

    @property
    def frame_step(self) -> int:
        step_match = re.search(r"step\s*=\s*([1-9]\d*)", self._get_text("frame_filter"))
        return int(step_match[1]) if step_match else 1

    @property
    def size(self) -> int | None:
        return int(self._get_text("size")) if self._get_text("size") else None

    def get_stop_frame(self, tracks: list[CvatTrack]) -> int:
        """Return the exclusive end of the task's range or, if the file states none, of its shapes."""
        if last_frame := self._get_text("stop_frame"):
            return int(last_frame) + 1
        if self.size:
            return self.start_frame + (self.size - 1) * self.frame_step + 1
        return max((max(track.frames) for track in tracks if track.frames), default=self.start_frame) + 1

    def omits_closing_shape(self, frame: int, stop_frame: int) -> bool:
        """Return whether CVAT may export a single shape on `frame` without the `outside` shape that ends it.

        CVAT writes that shape only before the task's last frame, and compares project frame numbers with the task's.
        """
        return self.frame_offset > 0 or frame + self.frame_step >= stop_frame - 1

    def get_assigned_spans(self, stop_frame: int) -> Spans:
        """Return the frames that were assigned to the annotator of a video export; empty if unknown."""
        start_frame, step = self.start_frame, self.frame_step
        assigned_spans = Spans.from_interval(start_frame, stop_frame, PRESENT)
        frame_count = len(range(start_frame, stop_frame, step))
        job_spans = Spans.union(
            (int(job.findtext("start", "")), int(job.findtext("stop", "")) + 1)
            for job in self.element.iterfind(".//segments/segment")
        )
        if 0 < job_spans.total_length < frame_count:  # a single job, exported with the whole task's range
            assigned_spans = Spans.union(
                (start_frame + start * step, min(start_frame + stop * step, stop_frame)) for start, stop, _ in job_spans
            )
            frame_count = job_spans.total_length
        is_unlisted_subset = self.size is not None and self.size < frame_count
        return EMPTY_SPANS if is_unlisted_subset else assigned_spans

    def check_track_range(self, stop_frame: int, mapper: FrameMapper) -> None:
        """Raise unless the tracks' frame numbers, which name no images, can be used as the recording's frames."""
        if get_sparse_image_numbers(mapper.timebase) is not None and stop_frame != mapper.timebase.frame_count:
            raise FormatError("its tracks do not say which pictures they are on. Export as 'CVAT for images'.")
        mapper.map_frames(self.start_frame, stop_frame, "its task")

    def compute_image_spans(self, images: CvatImages, options: ReadOptions, mapper: FrameMapper) -> StartsAndStops:
        timebase, ids = mapper.timebase, np.asarray(images.ids) - self.frame_offset
        if self.is_video_task or not images.image_names:
            return self._map_video_frames(images, ids, mapper)
        image_numbers, rate = _parse_image_numbers(images.image_names, ids), options.fps or options.fallback_fps
        # Images extracted at a rate other than the sequence's are different images, whatever their numbers.
        has_other_rate = options.fps and not _is_frame_rate(options.fps, timebase)
        if get_sparse_image_numbers(timebase) is not None or (
            timebase.image_numbers is not None and not has_other_rate
        ):
            return _match_sequence_images(image_numbers, mapper)
        if rate:
            mapper.add_note(f"Took its pictures as {rate:g} a second.")
            return _map_extracted_images(image_numbers, ids, rate, mapper)
        # Converters write frames this way. CVAT itself always states a task's size.
        if self.size is None and np.array_equal(image_numbers, ids):
            mapper.add_note("Took each picture for one frame. If they were extracted at a lower rate, give that rate.")
            return self._map_video_frames(images, ids, mapper)
        raise FormatError("its task is made of pictures, and states no extraction rate.", Remedy.SPECIFY_RATE)

    def _map_video_frames(self, images: CvatImages, ids: np.ndarray, mapper: FrameMapper) -> StartsAndStops:
        start_frame, step, name_frames = self.start_frame, self.frame_step, np.asarray(images.frames)
        if ((ids < start_frame) | ((ids - start_frame) % step != 0)).any():  # counted within the task, not the video
            ids = start_frame + ids * step
        frames = np.where(name_frames == NO_FRAME_NUMBER, ids, name_frames - self.frame_offset)
        if get_sparse_image_numbers(mapper.timebase) is not None:
            return _match_sequence_images(frames, mapper)
        frames -= infer_frame_offset(mapper, int(frames.min()), int(frames.max()))
        # An export by zibnet has one image per frame, so its numbers are not seconds.
        if not self.is_video_task and len(frames) != mapper.timebase.frame_count:
            check_frames_are_not_seconds(mapper.timebase, np.unique(frames))
        return _expand_frames_to_spans(frames, step, mapper)


def parse_project_tasks(meta: Element) -> dict[str | None, CvatTask]:
    """Return the tasks by id. Frame numbers are cumulative across the tasks of each subset."""
    tasks: dict[str | None, CvatTask] = {}
    offsets: Counter[str] = Counter()
    for element in meta.iterfind("project/tasks/task"):
        subset = element.findtext("subset", "").strip()
        task = CvatTask(element, offsets[subset])
        tasks[element.findtext("id", f"without an id {len(tasks)}").strip()] = task
        offsets[subset] += task.start_frame + task.frame_step * (task.size or 0)
    return tasks


def _is_frame_rate(rate: float, timebase: Timebase) -> bool:
    return abs(rate / timebase.fps - 1) < 0.002


def _expand_frames_to_spans(frames: np.ndarray, span_length: int, mapper: FrameMapper) -> StartsAndStops:
    mapper.map_frames(int(frames.min()), int(frames.max()) + 1, "its last image")
    frame_count = mapper.timebase.frame_count
    return np.minimum(frames, frame_count), np.minimum(frames + span_length, frame_count)


def _match_sequence_images(image_numbers: np.ndarray, mapper: FrameMapper) -> StartsAndStops:
    frames = find_image_frames(mapper, image_numbers, "image")
    return np.maximum(frames, 0), np.where(frames == NO_IMAGE, 0, frames + 1)


def _parse_image_numbers(names: list[str], ids: np.ndarray) -> np.ndarray:
    """Return the number in each name, or `ids` if a name has none. Ids are alphabetical and omit missing images."""
    digits = [re.findall(r"\d{1,15}", name) for name in names]
    if not all(digits):
        return ids
    # A project's export appends _1 to names that occur in another task, so the last number may be constant.
    for position_from_end in range(1, min(map(len, digits)) + 1):
        image_numbers = np.array([int(name_digits[-position_from_end]) for name_digits in digits])
        if len(np.unique(image_numbers)) == len(image_numbers):
            return image_numbers
        if np.ptp(image_numbers):
            break
    raise FormatError("two of its pictures have the same number, so they are not of one video.")


def _map_extracted_images(
    image_numbers: np.ndarray, ids: np.ndarray, rate: float, mapper: FrameMapper
) -> StartsAndStops:
    timebase = mapper.timebase
    stride = int(np.gcd.reduce(image_numbers - image_numbers.min())) // max(int(np.gcd.reduce(ids - ids.min())), 1)
    base_number = int(image_numbers.min() - ids.min() * max(stride, 1))
    if base_number not in (0, 1):
        raise FormatError(f"its image numbers start at {image_numbers.min()}, so their video offset is unknown.")
    indices = image_numbers - base_number
    if stride > 1 and _is_frame_rate(rate * stride, timebase):  # named after their frames: 0, 25, 50...
        return _expand_frames_to_spans(indices, stride, mapper)
    if _is_frame_rate(rate, timebase):
        return _expand_frames_to_spans(indices, 1, mapper)
    if stride > 1:
        raise FormatError(f"its pictures are numbered {stride} apart, which does not fit {rate:g} a second.")
    starts, stops = np.array([mapper.map_sample(index, rate, "its last picture") for index in indices.tolist()]).T
    return starts, stops
