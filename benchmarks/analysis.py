"""Process time of `zibnet analyze`, compared with a baseline script. Needs opencv-python-headless.

The baseline reads every frame with OpenCV, and runs ConvNeXt-T in fp32 at 256x320 in batches of 8.
"""

import os
import subprocess
import sys
import time

import psutil
from common import create_empty_directory, create_parser, run_cli
from sample_videos import create_looped_video

from napari_zibnet.project.cache import compute_cache_bytes

BASELINE_SCRIPT = """
import sys, cv2, numpy, timm, torch
network = timm.create_model("convnext_tiny.fb_in22k", pretrained=True, num_classes=0).eval()
video, batch, number = cv2.VideoCapture(sys.argv[1]), [], 0
while (read := video.read())[0]:
    if number % 25 == 0:
        batch.append(cv2.resize(read[1], (320, 256))[..., ::-1])
    if len(batch) == 8:
        with torch.inference_mode():
            network.forward_features(torch.from_numpy(numpy.stack(batch)).permute(0, 3, 1, 2) / 127.5 - 1)
        batch = []
    number += 1
"""


def measure_process(*command: object, **environment: str) -> tuple[float, float]:
    """Run Python with the arguments `command`, and return its seconds and peak resident megabytes."""
    start, peak_bytes = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, *map(str, command)], env=os.environ | environment, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak_bytes / 1e6


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--height", type=int, default=480)
    parser.add_argument("--loops", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--runtimes", nargs="+", default=["int8", "fp32"])
    parser.add_argument("--no-plain", action="store_true")
    arguments = parser.parse_args()
    # The first run converts the backbone, which must not be timed.
    run_cli("predict", create_looped_video(arguments.data, 480, 1), "--out", create_empty_directory("analysis"))
    for loop_count in arguments.loops:
        path = create_looped_video(arguments.data, arguments.height, loop_count)
        baseline_seconds = float("nan") if arguments.no_plain else measure_process("-c", BASELINE_SCRIPT, path)[0]
        print(f"{path.name}, {64 * loop_count} samples: plain script {baseline_seconds:.1f} s")
        for runtime in arguments.runtimes:
            project = create_empty_directory("analysis")
            run_cli("init", project)
            run_cli("add", project, path)
            seconds, peak_megabytes = measure_process(
                "-m", "napari_zibnet.cli", "analyze", project, ZIBNET_RUNTIME=runtime
            )
            megabytes_per_hour = compute_cache_bytes(project) / 1e6 / (64 * loop_count) * 3600
            print(
                f"  {runtime}: {seconds:.1f} s, {baseline_seconds / seconds:.1f}x; "
                f"peak {peak_megabytes:.0f} MB; cache {megabytes_per_hour:.0f} MB an hour"
            )
