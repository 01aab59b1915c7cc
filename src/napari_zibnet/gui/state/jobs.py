"""The queue of long-running jobs, which run in a child process."""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from qtpy.QtCore import QObject, QProcess, QTimer, Signal

from ...errors import Failure
from ...jobs import messages
from ...jobs.messages import AnalyzeJobRequest, JobCancelled, ProgressUpdate, ProjectJob
from ...tracks.timebase import format_timestamp

logger = logging.getLogger(__name__)

_INITIAL_STAGE_NAMES: dict[type, str] = {
    AnalyzeJobRequest: "Starting analysis",
    messages.RetrainJobRequest: "Starting to retrain",
    messages.ExportJobRequest: "Exporting",
}
_PROCESS_DIED_FAILURE = Failure("The background process was ended, probably for lack of memory. Your labels are safe.")


@dataclass
class JobActivity:
    step: ProgressUpdate
    _first_report: tuple[float, int] | None = None  # monotonic time and `done_count` at the stage's first update

    def update(self, step: ProgressUpdate) -> None:
        if step.stage != self.step.stage or self._first_report is None:
            self._first_report = (time.monotonic(), step.done_count)
        self.step = step

    @property
    def text(self) -> str:
        step = self.step
        if self._first_report is None or not self._first_report[1] < step.done_count < step.total_count:
            return f"{step.stage}…"
        seconds_per_unit = (time.monotonic() - self._first_report[0]) / (step.done_count - self._first_report[1])
        return f"{step.stage}: {format_timestamp(seconds_per_unit * (step.total_count - step.done_count) + 1)} left"


def _is_preemptible(job: ProjectJob) -> bool:
    return isinstance(job.request, AnalyzeJobRequest)


class JobRunner(QObject):
    """Runs one job at a time. Any newer job preempts an analysis, which resumes afterwards."""

    changed = Signal()
    stage_changed = Signal()
    finished = Signal(object)  # with the result

    def __init__(self) -> None:
        super().__init__()
        self.current_job: ProjectJob | None = None
        self.activity = JobActivity(ProgressUpdate("", 0, 0))
        self._queued_jobs: list[ProjectJob] = []
        self._process: QProcess | None = None
        self._job_ids, self._current_job_id = count(), -1

    def submit(self, job: ProjectJob) -> None:
        if self.current_job and _is_preemptible(self.current_job):
            self._queued_jobs.insert(0, self.current_job)
            self.current_job = None
        other_jobs = [queued_job for queued_job in self._queued_jobs if queued_job != job]
        self._queued_jobs = sorted([job, *other_jobs], key=_is_preemptible)
        if self.current_job is None:
            self._start_next_job()

    def submit_with_callback(self, job: ProjectJob, on_done: Callable[[], None]) -> None:
        """Submit `job`, and call `on_done` when it ends, unless it was cancelled."""

        def on_finished(result: object) -> None:
            if job not in (self.current_job, *self._queued_jobs):
                self.finished.disconnect(on_finished)
                if not isinstance(result, JobCancelled):
                    on_done()

        self.finished.connect(on_finished)
        self.submit(job)

    def has_request_type(self, request_type: type) -> bool:
        return any(job and isinstance(job.request, request_type) for job in (self.current_job, *self._queued_jobs))

    def cancel(self) -> None:
        """Kill the child process, which is safe because all its writes are atomic, and start the next job."""
        cancelled_job = self.current_job
        if cancelled_job and _is_preemptible(cancelled_job):
            self._queued_jobs = [job for job in self._queued_jobs if not _is_preemptible(job)]
        self._kill_process()
        self._start_next_job()
        if cancelled_job:
            self.finished.emit(JobCancelled())

    def stop(self) -> None:
        self._queued_jobs.clear()
        self._kill_process()
        self.current_job = None
        self.changed.emit()

    def _kill_process(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.blockSignals(True)
            process.closeWriteChannel()  # on Windows, the process that is killed may only be a launcher
            process.kill()
            process.waitForFinished(5000)
            process.deleteLater()

    def _start_next_job(self) -> None:
        self.current_job = job = self._queued_jobs.pop(0) if self._queued_jobs else None
        if job is not None:
            if self._process is None:
                self._process = self._spawn_process()
            self._current_job_id = next(self._job_ids)
            self.activity = JobActivity(ProgressUpdate(_INITIAL_STAGE_NAMES[type(job.request)], 0, 0))
            self._process.write(messages.encode_message(self._current_job_id, job))
        self.changed.emit()

    def _spawn_process(self) -> QProcess:
        process = QProcess(self)
        process.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedErrorChannel)
        process.readyReadStandardOutput.connect(self._read_messages)
        process.errorOccurred.connect(self._schedule_process_check)
        process.finished.connect(self._schedule_process_check)
        process.start(sys.executable, ["-P", "-m", "napari_zibnet.jobs.child"])
        return process

    def _read_messages(self) -> None:
        while self._process is not None and self._process.canReadLine():
            job_id, message = messages.decode_message(bytes(self._process.readLine().data()))
            if isinstance(message, messages.LoggedWarning):  # also from a superseded job
                logger.warning("%s", message.text)
                continue
            if job_id != self._current_job_id or self.current_job is None:
                continue
            if isinstance(message, ProgressUpdate):
                if message.stage != self.activity.step.stage:
                    self.stage_changed.emit()
                self.activity.update(message)
                self.changed.emit()
            else:
                self._start_next_job()
                self.finished.emit(message)

    def _schedule_process_check(self, *reason: object) -> None:
        QTimer.singleShot(0, self._check_process)  # a failure to start is reported from within `start`

    def _check_process(self) -> None:
        if self._process is None or self._process.state() != QProcess.ProcessState.NotRunning:
            return
        job = self.current_job
        self.stop()
        if job:
            self.finished.emit(_PROCESS_DIED_FAILURE)
