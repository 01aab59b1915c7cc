"""User preferences, shared by all projects."""

import getpass
import json
import logging
import os
from contextlib import suppress

from ..files import get_data_directory, write_atomically

logger = logging.getLogger(__name__)

_FILE_NAME = "preferences.json"


def _load_preferences() -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((get_data_directory() / _FILE_NAME).read_bytes()))
    return {}


def get_preference(key: str) -> str | None:
    return _load_preferences().get(key)


def set_preference(key: str, value: str) -> None:
    try:
        write_atomically(get_data_directory() / _FILE_NAME, json.dumps(_load_preferences() | {key: value}).encode())
    except OSError as error:  # a read-only home directory must not prevent labelling
        logger.warning("The %s setting will not be remembered: %s: %s.", key, error.filename, error.strerror)


def get_default_annotator() -> str:
    try:
        return os.environ.get("ZIBNET_ANNOTATOR") or get_preference("annotator") or getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return "unknown"
