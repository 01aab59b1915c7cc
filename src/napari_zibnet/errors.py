"""Errors that a user can correct. The message states the cause; each front end has its own text for the `Remedy`."""

import re
from collections.abc import Mapping
from enum import Enum, auto

_EXCERPT_LENGTH = 40  # characters quoted on each side of one that cannot be encoded


class Remedy(Enum):
    """The kind of action that resolves an error."""

    OVERWRITE = auto()
    CHOOSE_CONFLICT_POLICY = auto()
    SPECIFY_VIDEO = auto()
    SPECIFY_RATE = auto()
    SPECIFY_IMAGE_SEQUENCE_FPS = auto()
    CHOOSE_OTHER_NAME = auto()
    CREATE_PROJECT = auto()
    RESTORE_BACKUP = auto()
    RETRAIN = auto()
    INSTALL_BACKBONE_WEIGHTS = auto()
    PROVIDE_ALEXNET_WEIGHTS = auto()
    EXTEND_VIDEO = auto()
    ACCEPT_DRAFT_LOSS = auto()
    IGNORE_FIELD = auto()
    SPECIFY_TOOLS = auto()
    REVIEW_OUT_OF_BODY = auto()


type RemedyMessages = Mapping[Remedy, str]


class ZibnetError(Exception):
    """The base class of errors that a user can correct. The front ends show them without a traceback.

    Parameters
    ----------
    message : str
        One line that states the cause.
    remedy : Remedy, optional
        The kind of action that resolves the error.

    Attributes
    ----------
    remedy : Remedy or None
        The kind of action that resolves the error, if there is a specific one.
    """

    def __init__(self, message: str, remedy: Remedy | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


class VideoError(ZibnetError):
    """A recording is missing, unreadable, or differs from the one that was labelled."""


class FormatError(ZibnetError):
    """A label file is malformed, ambiguous, or does not fit its video."""


class AmbiguousFieldError(FormatError):
    """The column or attribute `field` might affect a label, so the user must choose to ignore it."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message, Remedy.IGNORE_FIELD)
        self.field = field


class StorageError(ZibnetError):
    """The project could not be read or written; nothing was changed."""


class Failure(str):
    """The error message of one item in a batch whose other items were still processed.

    It is a `str` whose value is the cause.

    Parameters
    ----------
    cause : str
        The error message. Line breaks are replaced by spaces.
    remedy : Remedy, optional
        The kind of action that resolves the failure.

    Attributes
    ----------
    remedy : Remedy or None
        The kind of action that resolves the failure, if there is a specific one.
    """

    remedy: Remedy | None

    def __new__(cls, cause: str, remedy: Remedy | None = None) -> Failure:
        failure = super().__new__(cls, " ".join(cause.splitlines()))
        failure.remedy = remedy
        return failure

    @staticmethod
    def from_exception(error: BaseException) -> Failure:
        """Convert any exception to a failure.

        Parameters
        ----------
        error : BaseException
            The exception that stopped the item.

        Returns
        -------
        Failure
            The cause and remedy of an expected error; for any other, a message that contains its ``repr``.
        """
        return to_expected_failure(error) or Failure(f"An unexpected error stopped it: {error!r}")

    def format_with_remedy(self, remedy_messages: RemedyMessages) -> str:
        """Append the text of the remedy to the cause.

        Parameters
        ----------
        remedy_messages : mapping of Remedy to str
            A front end's text for each remedy.

        Returns
        -------
        str
            The cause, followed by the text of `remedy` unless that is None.
        """
        return f"{self} {remedy_messages[self.remedy]}" if self.remedy else str(self)


def to_expected_failure(error: BaseException) -> Failure | None:
    """Return a one-line failure for an error that the user can correct, or None for a bug."""
    if isinstance(error, ZibnetError):
        return Failure(str(error), error.remedy)
    if isinstance(error, UnicodeEncodeError):
        excerpt = error.object[max(error.start - _EXCERPT_LENGTH, 0) : error.end + _EXCERPT_LENGTH]
        return Failure(
            f"The text {excerpt!r} cannot be encoded as {error.encoding}; it may come from a file name or a terminal "
            "with another encoding. Retype it, or rename the file or directory."
        )
    # torch raises a plain RuntimeError for a failed allocation, so only its message identifies it.
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory|bad_alloc", str(error)):
        return Failure("Ran out of memory. Close other programs and try again; your labels are safe.")
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return Failure(f"{error.filename}: {cause}" if error.filename else cause)
    return None
