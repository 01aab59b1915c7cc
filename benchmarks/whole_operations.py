"""A starter's accuracy on a held-out whole operation, clear frames and clips."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import create_parser, create_unlabelled_project, get_whole_video, load_ground_truth

from napari_zibnet import smooth
from napari_zibnet.tracks.metrics import compute_curves, compute_f1
from napari_zibnet.tracks.tools import DEFAULT_TOOLS, OUT_OF_BODY

TOOLS = list(DEFAULT_TOOLS)


def evaluate_videos(title: str, videos: list[Path], model: Path, rate: float, as_released: bool) -> pd.DataFrame:
    truths = [load_ground_truth(video) for video in videos]
    with create_unlabelled_project(videos, model, rate) as project:
        score_tables = [
            project.scores(video.stem, tracks=[track.name for track in project.tools.get_active_tracks()])
            for video in videos
        ]
        predictions = [project.tracks(video.stem)[TOOLS].to_numpy(bool, na_value=False) for video in videos]
    if as_released:
        predictions = [smooth(raw_scores[TOOLS]) >= 0.5 for raw_scores in score_tables]
    truth, lengths = np.concatenate(truths), list(map(len, truths))
    raw_scores = pd.concat(table[:length] for table, length in zip(score_tables, lengths, strict=True))
    tracks = np.concatenate([table[:length] for table, length in zip(predictions, lengths, strict=True)])
    metrics_by_tool = {
        tool: (
            compute_curves(labels, raw_scores[tool].to_numpy()).average_precision,
            compute_f1(labels, track),
            (labels != track).sum(),
        )
        for tool, labels, track in zip(TOOLS, truth.T, tracks.T, strict=True)
        if labels.any()
    }
    table = pd.DataFrame(metrics_by_tool, ["AP", "F1", "wrong"])
    print(f"\n{title}: {len(truth)} samples, {(truth != tracks).sum()} wrong cells")
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
    return raw_scores


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("model", type=Path, help="for example held-out-starter.safetensors, from scripts/starter")
    parser.add_argument("--as-released", action="store_true", help="smooth as release 0.1 did")
    parser.add_argument("--only-whole", action="store_true")
    arguments = parser.parse_args()
    data_directory, options = arguments.data, {"model": arguments.model, "as_released": arguments.as_released}
    scores = evaluate_videos("whole41", [get_whole_video(data_directory, "whole41")], rate=0.25, **options)
    if OUT_OF_BODY in scores:
        spans = pd.read_csv(data_directory / "whole-out-of-body.csv").query("video == 'whole41'")
        is_out_of_body = np.isin(
            scores.index, np.concatenate([np.arange(start, stop) for _, start, stop in spans.to_numpy()])
        )
        is_detected = scores[OUT_OF_BODY].to_numpy() >= 0.5
        true_positives, false_positives = is_detected[is_out_of_body].sum(), is_detected[~is_out_of_body].sum()
        print(f"Out of the body: found {true_positives} of {is_out_of_body.sum()}, and {false_positives} others")
    if not arguments.only_whole:
        clear_frame_videos = [
            data_directory / "more-frames" / "videos" / f"frames{number}.mp4" for number in ("08", "10")
        ]
        evaluate_videos("Clear frames (only AP means anything)", clear_frame_videos, rate=1, **options)
        evaluate_videos("Clips", sorted((data_directory / "clips").glob("*.mp4")), rate=1, **options)
