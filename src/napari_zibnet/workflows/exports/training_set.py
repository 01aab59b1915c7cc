"""Exporting a training set: full-size images of the in-body samples, and one table of their labels."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ...errors import Remedy, ZibnetError
from ...files import UNFINISHED_SUFFIX, lock_target, to_file_stem
from ...formats.base import ExportContents
from ...formats.io.table import escape_cell, serialize_table
from ...privacy.redaction import plan_redaction
from ...progress import ProgressCallback
from ...project.flags import get_flagged_frames
from ...project.layers import PROJECT_LAYER
from ...project.splits import SPLITS, assign_splits
from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...tracks.labels import get_states_at
from ...tracks.spans import PRESENT, UNREVIEWED
from ...tracks.stratification import StratificationStrategy, stratify
from .contents import ExportRequest, build_export_contents
from .results import ImageExportResult, RedactionSummary
from .targets import ExportTargetGuard

TABLE_FILE_NAME, IMAGES_DIRECTORY_NAME = "labels.csv", "pictures"
_PREVIOUS_SET_DIRECTORY = f"previous-training-set{UNFINISHED_SUFFIX}"
_JPEG_QUALITY = 95
_FIRST_COLUMNS, _LAST_COLUMNS = ("file", "video", "frame", "seconds", "split"), ("phase", "predicted")


@dataclass(frozen=True, eq=False)
class _VideoSamples:
    """The samples of one video that are included in the training set."""

    video: VideoRecord
    shared_name: str
    contents: ExportContents
    frames: np.ndarray
    split: str = "train"

    def get_tool_states(self, *, predicted: bool = False) -> np.ndarray:
        labels = self.contents.tool_contents.labels
        tracks = map(labels.get_predicted_track, labels.tracks) if predicted else labels.tracks.values()
        return get_states_at([track.states for track in tracks], self.frames)

    @property
    def phase_indices(self) -> np.ndarray:
        get_spans = self.contents.get_phase_index_spans
        return get_spans().overlay(get_spans(predicted=True)).get_values_at(self.frames)

    @property
    def relative_paths(self) -> list[str]:
        """The image paths, relative to the images directory."""
        stem = to_file_stem(self.shared_name)
        return [f"{stem}/{stem}_{frame:06}.jpg" for frame in self.frames]

    def select_samples(self, mask: np.ndarray) -> _VideoSamples:
        return replace(self, frames=self.frames[mask])


def export_training_set(project: Store, request: ExportRequest, progress: ProgressCallback) -> ImageExportResult:
    if reserved_names := {tool.name for tool in request.tools} & {*_FIRST_COLUMNS, *_LAST_COLUMNS}:
        raise ZibnetError(f"The table has a column called {min(reserved_names)!r} already. Rename that tool.")
    result, omitted_counts = ImageExportResult(redaction_text="left out"), Counter[str]()
    selections = [_select_usable_samples(project, video, request, result, omitted_counts) for video in request.videos]
    selections = [samples for samples in selections if len(samples.frames)]
    splits = assign_splits(project.database, [samples.video for samples in selections])
    selections = [replace(samples, split=splits[samples.video.id]) for samples in selections]
    if request.options.per_label_set is not None:
        usable_count = _count_samples(selections)
        selections = _stratify_training_split(selections, request.options.per_label_set)
        omitted_counts["by stratification"] = usable_count - _count_samples(selections)
    if not selections:
        remedy = Remedy.REVIEW_OUT_OF_BODY if result.unapproved_seconds else None
        cause = f"Nothing was exported, as the set would hold no pictures.{_format_omissions(omitted_counts)}"
        raise ZibnetError(cause, remedy)
    table_path, directory = request.output_directory / TABLE_FILE_NAME, request.output_directory / IMAGES_DIRECTORY_NAME
    requested_count = _count_samples(selections)
    selections = _write_dataset(project, selections, request, progress)
    omitted_counts["damaged"] = requested_count - _count_samples(selections)
    result.files = [table_path, *(directory / file for samples in selections for file in samples.relative_paths)]
    sizes = {split: _count_samples([samples for samples in selections if samples.split == split]) for split in SPLITS}
    sizes_text = ", ".join(f"{count:,} {split}" for split, count in sizes.items())
    result.summary = [f"Pictures: {sizes_text}.{_format_omissions(omitted_counts)}"]
    if request.options.include_predictions:
        result.summary.append("The column `predicted` names the labels that no person gave.")
    return result


def _format_omissions(counts: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    return f" Samples left out: {reasons}." if reasons else ""


def _count_samples(selections: Sequence[_VideoSamples]) -> int:
    return sum(len(samples.frames) for samples in selections)


def _select_usable_samples(
    project: Store, video: VideoRecord, request: ExportRequest, result: ImageExportResult, omitted_counts: Counter[str]
) -> _VideoSamples:
    contents, (start, stop) = build_export_contents(project, video, request), request.get_span(video)
    redaction = plan_redaction(project, video, (start, stop), use_model=request.options.include_predictions)
    shared_name = request.get_exported_video_name(project, video)
    result.redactions.append(RedactionSummary.from_redaction(video.name, shared_name, redaction, contents.timebase))
    frames = np.unique(contents.timebase.sample_frames)
    samples = _VideoSamples(video, shared_name, contents, frames[(frames >= start) & (frames < stop)])
    # The project's flags apply to a second read's set too.
    flagged = get_flagged_frames(project.with_layer(PROJECT_LAYER), video).overlay(get_flagged_frames(project, video))
    exclusions = {
        "outside the body": redaction.out_of_body.get_values_at(samples.frames) == PRESENT,
        "not approved": redaction.released.get_values_at(samples.frames) != PRESENT,
        "flagged as unsure": flagged.get_values_at(samples.frames) == PRESENT,
        "without labels": (samples.get_tool_states() == UNREVIEWED).all(axis=1) & (samples.phase_indices == UNREVIEWED),
    }
    is_usable = np.ones(len(samples.frames), bool)
    for reason, is_excluded in exclusions.items():
        omitted_counts[reason] += int((is_usable & is_excluded).sum())
        is_usable &= ~is_excluded
    return samples.select_samples(is_usable)


def _stratify_training_split(selections: Sequence[_VideoSamples], per_label_set: int) -> list[_VideoSamples]:
    """Subsample only the training split, so that evaluation keeps the true tool frequencies."""
    training = [samples for samples in selections if samples.split == "train"]
    if not training:
        return list(selections)
    states = np.concatenate([samples.get_tool_states() for samples in training])
    is_retained = np.zeros(len(states), bool)
    random_keys = np.random.default_rng(0).random(len(states))
    is_retained[stratify(states, StratificationStrategy.LABEL_SET, per_label_set, random_keys)] = True
    ends = np.cumsum([len(samples.frames) for samples in training])
    masks = dict(zip(training, np.split(is_retained, ends[:-1]), strict=True))
    subsampled = [samples.select_samples(masks[samples]) if samples in masks else samples for samples in selections]
    return [samples for samples in subsampled if len(samples.frames)]


def _iter_rows(samples: _VideoSamples, tools: Sequence[str]) -> Iterator[list[object]]:
    contents, shared_name = samples.contents, escape_cell(samples.shared_name)
    cells = np.array(["0", "1", ""])[samples.get_tool_states()].tolist()
    phases = np.array([*map(escape_cell, contents.phase_names), ""])[samples.phase_indices].tolist()
    predicted_phases = contents.get_phase_index_spans(predicted=True).get_values_at(samples.frames)
    is_predicted = np.column_stack([samples.get_tool_states(predicted=True), predicted_phases]) != UNREVIEWED
    columns = np.array([*tools, "phase"])
    for row, (file, frame) in enumerate(zip(samples.relative_paths, samples.frames.tolist(), strict=True)):
        seconds = round(float(contents.timebase.frame_edges[frame]), 3)
        leading_cells = [f"{IMAGES_DIRECTORY_NAME}/{file}", shared_name, frame, seconds, samples.split]
        yield [*leading_cells, *cells[row], phases[row], escape_cell("; ".join(columns[is_predicted[row]]))]


def _write_dataset(
    project: Store, selections: Sequence[_VideoSamples], request: ExportRequest, progress: ProgressCallback
) -> list[_VideoSamples]:
    """Return the written samples. An earlier set is replaced entirely: it may hold frames that are now redacted."""
    table_path, directory = request.output_directory / TABLE_FILE_NAME, request.output_directory / IMAGES_DIRECTORY_NAME
    new_directory, new_table = (path.with_name(path.name + UNFINISHED_SUFFIX) for path in (directory, table_path))
    tools = [tool.name for tool in request.tools]
    guard = ExportTargetGuard(project, overwrite=request.options.overwrite)
    for target in (table_path, directory, *(directory / to_file_stem(samples.shared_name) for samples in selections)):
        guard.claim_path(target)
    for existing_directory in (directory, new_directory):
        guard.check_only_exported_files(existing_directory)
    _check_previous_set(directory.with_name(_PREVIOUS_SET_DIRECTORY), guard)  # fail before the slow image export
    with lock_target(directory):
        shutil.rmtree(new_directory, ignore_errors=True)
        try:
            written = _write_images(project, selections, new_directory, progress)
            rows = (row for samples in written for row in _iter_rows(samples, tools))
            new_table.write_bytes(serialize_table([*_FIRST_COLUMNS, *tools, *_LAST_COLUMNS], rows, ","))
            guard.check_only_exported_files(directory)  # files may have been added during the image export
            _replace_together([(new_directory, directory), (new_table, table_path)], guard)
        finally:
            shutil.rmtree(new_directory, ignore_errors=True)
            new_table.unlink(missing_ok=True)
    return written


def _check_previous_set(directory: Path, guard: ExportTargetGuard) -> None:
    """Raise if `directory` holds anything but an exported table and exported images."""
    for path in directory.iterdir() if directory.is_dir() else [directory]:
        if path.name == TABLE_FILE_NAME and path.is_file():
            guard.check_not_recording(path)
        else:
            guard.check_only_exported_files(path)


def _replace_together(replacements: Sequence[tuple[Path, Path]], guard: ExportTargetGuard) -> None:
    """Rename each source to its target, and restore all targets on failure: Windows cannot move an open file.

    The last target is moved out first and moved in last, so it never coexists with another version of the others.
    """
    previous_directory = replacements[0][1].with_name(_PREVIOUS_SET_DIRECTORY)
    _check_previous_set(previous_directory, guard)
    shutil.rmtree(previous_directory, ignore_errors=True)  # left by a killed export
    previous_directory.mkdir(exist_ok=True)
    removals = [(target, previous_directory / target.name) for _, target in reversed(replacements) if target.exists()]
    with ExitStack() as rollback:
        rollback.callback(previous_directory.rmdir)
        for source, target in (*removals, *replacements):
            source.rename(target)
            rollback.callback(target.rename, source)
        _check_previous_set(previous_directory, guard)
        rollback.pop_all()
    shutil.rmtree(previous_directory)


def _write_images(
    project: Store, selections: Sequence[_VideoSamples], directory: Path, progress: ProgressCallback
) -> list[_VideoSamples]:
    """Write the images, and return `selections` without the damaged frames, which can show another frame."""
    done_count, total_count, written = 0, _count_samples(selections), []
    for samples in selections:
        (directory / to_file_stem(samples.shared_name)).mkdir(parents=True)
        is_intact = []
        with project.videos.get_files(samples.video).open() as recording:
            images = recording.iter_intact_frames(samples.frames, recording.size)
            for file, image in zip(samples.relative_paths, images, strict=True):
                is_intact.append(image is not None)
                if image is not None:
                    Image.fromarray(image).save(directory / file, quality=_JPEG_QUALITY, subsampling="4:4:4")
                done_count += 1
                progress("Writing pictures", done_count, total_count)
        written.append(samples.select_samples(np.array(is_intact)))
    return written
