"""Status-line messages for failures and job results."""

from ..errors import Failure, Remedy
from ..jobs.messages import AnalyzeJobResult, JobCancelled, JobResult
from ..workflows.exports.results import ExportResult

REMEDY_MESSAGES = {
    Remedy.OVERWRITE: "Tick “Replace files that already exist”, or choose another folder.",
    Remedy.CHOOSE_CONFLICT_POLICY: "Import it again, and choose whose labels to keep.",
    Remedy.SPECIFY_VIDEO: "Open that video, and import this file alone.",
    Remedy.SPECIFY_RATE: "Import it again, and give that rate.",
    Remedy.SPECIFY_IMAGE_SEQUENCE_FPS: "Add the folder again, and give that rate.",
    Remedy.CHOOSE_OTHER_NAME: "Choose another name.",
    Remedy.CREATE_PROJECT: "“Project…”, on the Videos tab, makes one.",
    Remedy.RESTORE_BACKUP: "See “Backups” in the manual to bring back the latest one.",
    Remedy.RETRAIN: "Label some seconds and press Retrain.",
    Remedy.INSTALL_BACKBONE_WEIGHTS: "Connect once to the internet, or see “Offline use” in the manual.",
    Remedy.PROVIDE_ALEXNET_WEIGHTS: "See “The published network” in the manual.",
    Remedy.EXTEND_VIDEO: "“This video > Relink…”, on the Videos tab, takes the longer file; labels stay.",
    Remedy.ACCEPT_DRAFT_LOSS: "Nothing was changed.",
    Remedy.IGNORE_FIELD: "If it changes none, remove it from the file.",
    Remedy.SPECIFY_TOOLS: "Export again, and untick the unreviewed tools or keep partly reviewed rows.",
    Remedy.REVIEW_OUT_OF_BODY: "To approve them, open the video and press V. Then export again.",
}


def format_failure(failure: Failure) -> str:
    return failure.format_with_remedy(REMEDY_MESSAGES)


def format_job_result(result: JobResult) -> tuple[str, bool]:
    """Return the message for `result`, and whether it is a warning."""
    if isinstance(result, Failure):
        return format_failure(result), True
    if isinstance(result, JobCancelled):
        return "Cancelled.", False
    if isinstance(result, AnalyzeJobResult):
        return " ".join(map(format_failure, result.failures)), bool(result.failures)
    if isinstance(result, ExportResult):
        warning = result.format_warning(REMEDY_MESSAGES)
        sentences = [f"Exported {result.files_description}.", *([warning] if warning else result.messages[:3])]
        return " ".join([*sentences, *result.cautions]), warning is not None
    sentences = [*map(format_failure, result.skipped_videos), result.outcome_message]
    return " ".join(sentences), bool(result.skipped_videos) or not result.is_active
