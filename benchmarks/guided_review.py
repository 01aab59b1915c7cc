"""Wrong cells as a simulated annotator labels by guided review, or in time order, without a retrain."""

from pathlib import Path

import numpy as np
from common import (
    WORK_DIRECTORY,
    create_empty_directory,
    create_parser,
    create_unlabelled_project,
    get_whole_video,
    load_ground_truth,
)
from generated import create_blank_video

from napari_zibnet import Project, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts.computation import DraftEngine, DraftRequest
from napari_zibnet.formats.tables.cholec80 import read_labels
from napari_zibnet.review.page import ReviewItem, ReviewPage
from napari_zibnet.review.queues import GuidedReviewQueue

LABELLED_FRACTIONS = (0, 0.02, 0.05, 0.1, 0.2, 0.3)
SAMPLES_PER_BATCH = 4


class Annotator:
    def __init__(self, project: Project, name: str, truth: np.ndarray, error_rate: float = 0) -> None:
        self.project, self.truth, self.engine = project, truth, DraftEngine()
        self.noisy_labels = truth ^ (np.random.default_rng(0).random(truth.shape) < error_rate)
        self.annotations = self.engine.load_annotations(get_store(project), project.videos[name])

    def label_items(self, items: list[ReviewItem]) -> int:
        """Label `items` on one page, update the draft, and return the number of corrections."""
        page = ReviewPage(
            get_store(self.project), self.annotations.tools, [item for item in items if item.sample < len(self.truth)]
        )
        for index, item in enumerate(page.items):
            page.move_cursor(index)
            for tool, is_present in zip(page.tracks, self.noisy_labels[item.sample], strict=True):
                if item.is_present(tool) != is_present:
                    page.flip_track(tool)
        page.confirm()
        self.annotations.reload()
        self.annotations.set_draft(self.engine.compute_draft(DraftRequest.from_annotations(self.annotations)))
        return page.correction_count

    def count_wrong_cells(self) -> np.ndarray:
        """Return the count of all wrong cells, and of the unreviewed ones, which excludes the annotator's errors."""
        rows, columns = map(slice, self.truth.shape)
        is_wrong = self.annotations.get_presence()[rows, columns] != self.truth
        return np.array([is_wrong.sum(), (is_wrong & (self.annotations.states[rows, columns] < 0)).sum()])

    def run_guided_review(self) -> np.ndarray:
        queue = GuidedReviewQueue(
            self.annotations, self.annotations.tools, lambda: self.engine.get_kernel(self.annotations)
        )
        labelled_count, wrong_counts = 0, []
        for fraction in LABELLED_FRACTIONS:
            while (remaining_count := round(fraction * len(self.truth)) - labelled_count) > 0:
                items = queue.get_next_items()[:remaining_count]
                self.label_items(items)
                labelled_count += len(items)
            wrong_counts.append(self.count_wrong_cells())
        return np.array(wrong_counts).T

    def run_in_time_order(self) -> int:
        """Label all samples in order, and return the number of cells that needed a correction."""
        starts = range(0, len(self.truth), SAMPLES_PER_BATCH)
        batches = (range(start, min(start + SAMPLES_PER_BATCH, len(self.truth))) for start in starts)
        return sum(
            self.label_items([ReviewItem.from_sample(self.annotations, sample) for sample in batch])
            for batch in batches
        )


def create_published_scores_project(data_directory: Path, number: int) -> tuple[Project, str, np.ndarray]:
    """Import published scores for an unanalyzed blank video, so that only the temporal kernel affects the draft."""
    truth = read_labels(data_directory / "m2cai16-labels" / "test" / f"tool_video_{number}.txt").values
    project = Project.create(create_empty_directory("published"), starter=False)
    project.add_video(create_blank_video(WORK_DIRECTORY / f"blank-{number}.mp4", len(truth) + 1), "video")
    import_labels(project, [data_directory / "m2cai16-scores" / f"tool_video_{number}_pred.txt"], video="video")
    for tool in project.tools:
        project.label("video", tool.name, len(truth) * 25, project.videos["video"].frames, present=False)
    return project, "video", truth


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--model", type=Path, help="a model that was not trained on the operations; by default, none")
    parser.add_argument("--operations", nargs="+", default=["whole41"])
    parser.add_argument("--published", type=int, nargs="+", help="instead, M2CAI16's operations 11, 12 or 13")
    parser.add_argument("--in-time-order", action="store_true")
    arguments = parser.parse_args()

    def iter_annotators(error_rate: float):
        for operation in arguments.published or arguments.operations:
            if arguments.published:
                project, name, truth = create_published_scores_project(arguments.data, operation)
            else:
                video = get_whole_video(arguments.data, operation)
                project = create_unlabelled_project([video], arguments.model, 0.25)
                name, truth = operation, load_ground_truth(video)
            with project:
                yield Annotator(project, name, truth, error_rate)

    print("Answered:", *(f"{fraction:.0%}" for fraction in LABELLED_FRACTIONS))
    print("Always right:", *sum(annotator.run_guided_review() for annotator in iter_annotators(0))[0])
    total_counts, draft_counts = sum(annotator.run_guided_review() for annotator in iter_annotators(0.02))
    print("2% of answers wrong:", *total_counts, "; among the unreviewed cells:", *draft_counts)
    if arguments.in_time_order:
        print(
            "In time order, wrong on reaching them:",
            sum(annotator.run_in_time_order() for annotator in iter_annotators(0)),
        )
