"""The GUI's child process. It reads one job per line, and writes progress updates, warnings and the result.

It exits at the end of its standard input, so it cannot outlive the parent process, even a killed one.
"""

import os
import queue
import sys
import threading
import traceback
from collections.abc import Iterable

from ..errors import Failure, to_expected_failure
from ..progress import ProgressCallback, throttle_progress
from . import messages
from .logs import forward_warnings
from .messages import AnalyzeJobRequest, JobResult, ProjectJob, RetrainJobRequest, decode_message, encode_message


class _SupersededError(Exception):
    """The parent process has sent a job that preempts the running one."""


def _run_job(job: ProjectJob, progress: ProgressCallback) -> JobResult:
    from ..project.store import Store
    from ..workflows.analyze import analyze
    from ..workflows.exports.export import export_labels

    request = job.request
    with Store.open(job.project_directory) as store:
        project = store.with_layer(job.layer)
        if isinstance(request, RetrainJobRequest):
            from ..workflows.retrain import retrain

            return retrain(project, request.settings, progress=progress)
        if isinstance(request, AnalyzeJobRequest):
            video_ids = request.video_ids
            names = [video.name for video in project.videos if video_ids is None or video.id in video_ids]
            return messages.AnalyzeJobResult(tuple(analyze(project, names, progress=progress).values()))
        return export_labels(project, request.output_directory, request.format, request.options, progress)


def _preload_training_modules() -> None:
    """Import torch and the training code while idle, so that the first retrain starts sooner."""
    import torch

    from ..workflows import retrain  # noqa: F401

    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])


def _enqueue_jobs(lines: Iterable[bytes], jobs: queue.Queue[bytes]) -> None:
    for line in lines:
        jobs.put(line)
    os._exit(0)


def main() -> None:
    # Duplicate the pipes: libraries print to stdout, and on Windows a pending read of stdin can block loading a DLL.
    input_pipe, output_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "nice"):
        os.nice(5)
    jobs: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_enqueue_jobs, args=(input_pipe, jobs), daemon=True).start()

    def send_message(message: object) -> None:
        output_pipe.write(encode_message(job_id, message))
        output_pipe.flush()

    def send_progress(stage: str, done: int, total: int) -> None:
        send_message(messages.ProgressUpdate(stage, int(done), int(total)))

    send_progress_throttled = throttle_progress(send_progress)

    def report_progress(stage: str, done: int, total: int) -> None:
        if not jobs.empty():
            raise _SupersededError
        (send_progress if done == total else send_progress_throttled)(stage, done, total)

    while True:
        job_id, job = decode_message(jobs.get())
        try:
            with forward_warnings(lambda text: send_message(messages.LoggedWarning(text)), propagate=False):
                send_message(_run_job(job, report_progress))
        except _SupersededError:
            continue
        except Exception as error:
            if to_expected_failure(error) is None:
                traceback.print_exc(file=sys.stderr)
            send_message(Failure.from_exception(error))
        if jobs.empty():
            _preload_training_modules()


if __name__ == "__main__":
    main()
