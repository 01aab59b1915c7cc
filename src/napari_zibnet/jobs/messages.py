"""The messages between the GUI and its child process."""

import base64
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import Failure
from ..project.layers import Layer
from ..training.settings import TrainSettings
from ..workflows.exports.options import ExportOptions

if TYPE_CHECKING:
    from ..training.validation import RetrainResult
    from ..workflows.exports.results import ExportResult


@dataclass(frozen=True)
class AnalyzeJobRequest:
    video_ids: tuple[int, ...] | None = None  # None selects all videos


@dataclass(frozen=True)
class RetrainJobRequest:
    settings: TrainSettings


@dataclass(frozen=True)
class ExportJobRequest:
    output_directory: Path
    format: str
    options: ExportOptions


type JobRequest = AnalyzeJobRequest | RetrainJobRequest | ExportJobRequest


@dataclass(frozen=True)
class ProjectJob:
    project_directory: Path
    layer: Layer
    request: JobRequest


@dataclass(frozen=True)
class ProgressUpdate:
    stage: str
    done_count: int
    total_count: int


@dataclass(frozen=True)
class LoggedWarning:
    text: str


@dataclass(frozen=True)
class AnalyzeJobResult:
    failures: tuple[Failure, ...]


@dataclass(frozen=True)
class JobCancelled:
    """The result of a job that the user cancelled."""


type JobResult = AnalyzeJobResult | RetrainResult | ExportResult | JobCancelled | Failure


def encode_message(job_id: int, message: object) -> bytes:
    """Pickle `message` into one line. Pickle is safe here: the pipe joins a process to its own child."""
    return base64.b64encode(pickle.dumps((job_id, message))) + b"\n"


def decode_message(line: bytes) -> tuple[int, Any]:
    """Return the job ID and the message."""
    return pickle.loads(base64.b64decode(line))
