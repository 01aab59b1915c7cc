"""Detection of unsupported file types, and errors that name the type and the remedy."""

import re
from pathlib import Path
from typing import Any

from ...errors import FormatError
from ...video.container import has_video_suffix

_HEAD_BYTES = 512
_SUPPORTED_FORMATS_HINT = "Labels come as tables or workbooks, or from CVAT, Label Studio, ELAN, BORIS or CholecT50."
_ADD_RECORDING_HINT = "Add it to the project as a recording, and import its label file."
_SAVE_AS_HINT = "Open it in its program, and save it as .xlsx or as 'CSV UTF-8'."
_USE_SPREADSHEET_HINT = "If it shows a table of labels, import the spreadsheet that it came from."
_UNPACK_HINT = "Unpack it, and import the label files inside."
_CVAT_EXPORT_HINT = "If it is from CVAT, export the task as 'CVAT for images' instead."
_VIDEO_MESSAGE = f"a video, not labels. {_ADD_RECORDING_HINT}"
_MODEL_MESSAGE = "a model file, not labels. Import it on the Versions tab, or with `zibnet models --import`."
_FOREIGN_MODEL_MESSAGE = f"another program's model or saved data. {_SUPPORTED_FORMATS_HINT}"
_WEB_PAGE_MESSAGE = "a web page (HTML). If a download gave it, sign in and download the label file again."

_MESSAGE_BY_SIGNATURE = {
    rb".{128}DICM": f"a DICOM file, not labels. {_ADD_RECORDING_HINT}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|BM.{4}\x00{4}|RIFF.{4}WEBP|\x00.{3}ftyp(hei|avif|mif1)": (
        f"a picture, not labels. {_SUPPORTED_FORMATS_HINT}"
    ),
    rb"RIFF.{4}WAVE|ID3[\x02-\x04]|fLaC\x00|\x00.{3}ftypM4A": f"a sound recording. {_SUPPORTED_FORMATS_HINT}",
    rb"\x00.{3}(ftyp|moov|mdat)|\x1aE\xdf\xa3|RIFF.{4}AVI |\x00\x00\x01[\xb3\xba]|0&\xb2u": _VIDEO_MESSAGE,
    rb"FLV\x01|OggS\x00": _VIDEO_MESSAGE,
    rb"%PDF-": f"a PDF document. {_USE_SPREADSHEET_HINT}",
    rb"\{\\rtf": f"a Word document (RTF). {_USE_SPREADSHEET_HINT}",
    rb"\xd0\xcf\x11\xe0": (
        "an old Excel workbook (.xls), an old Word document, or an Office file with a password. "
        "If it is a workbook, save it as .xlsx without a password."
    ),
    rb"SQLite format 3\x00": "an SQLite database. If it is a project's, open that project and export its labels.",
    rb".{4}\x00{4}\{\s*\"": _MODEL_MESSAGE,
    rb"\x80[\x02-\x05]|\x89HDF|\x93NUMPY|MATLAB \d\.\d MAT|PAR1\x15|\x08.\x12.pytorch": _FOREIGN_MODEL_MESSAGE,
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|.{257}ustar[ \x00]{1,2}[0\x00]": f"an archive. {_UNPACK_HINT}",
    rb"(?i)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|table)\b": _WEB_PAGE_MESSAGE,
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`.",
    rb"\x00\x05\x16\x07": "a file that macOS keeps beside another. Import the one without ._ in its name.",
}
_MESSAGE_BY_ZIP_MEMBER = {
    r"word/document\.xml": f"a Word document. {_USE_SPREADSHEET_HINT}",
    r"ppt/presentation\.xml": f"a PowerPoint presentation. {_USE_SPREADSHEET_HINT}",
    r"xl/workbook\.bin": f"a binary Excel workbook (.xlsb). {_SAVE_AS_HINT}",
    r"META-INF/manifest\.xml|content\.xml": "an OpenDocument file, such as .ods. Save a spreadsheet as .xlsx.",
    r"(.*/)?Index(/.*\.iwa|\.zip)": "an Apple Numbers or Pages document. In Numbers, choose File > Export To > Excel.",
    r".*/data\.pkl|[^/]*\.npy": _FOREIGN_MODEL_MESSAGE,
    r"(.*/)?task\.json": "a CVAT backup. Export the task as 'CVAT for images' instead.",
    r"(.*/)?(annotations/.*\.json|obj\.names|data\.yaml|labelmap\.txt)": (
        f"a zip of a data set in COCO's, YOLO's or a similar layout. {_CVAT_EXPORT_HINT}"
    ),
}
_MESSAGE_BY_ROOT_TAG = {
    "View": "Label Studio's labeling config. Import the JSON export, and keep this beside it under the same name.",
    "annotation": f"Pascal VOC's XML for one picture. {_CVAT_EXPORT_HINT}",
    "Workbook": f"an Excel 2003 XML workbook. {_SAVE_AS_HINT}",
    "html": _WEB_PAGE_MESSAGE,
    "svg": f"a picture, not labels. {_SUPPORTED_FORMATS_HINT}",
}
_MESSAGE_BY_JSON_KEYS = {
    ("images", "annotations"): f"COCO's JSON, which does not say which frames were looked at. {_CVAT_EXPORT_HINT}",
    ("shapes", "imagePath"): f"LabelMe's JSON for one picture. {_SUPPORTED_FORMATS_HINT}",
    ("annotation_id",): "Label Studio's JSON-MIN. Export the project as JSON instead.",
    ("cells", "nbformat"): f"a Jupyter notebook. {_SUPPORTED_FORMATS_HINT}",
}


def _create_error(description: str) -> FormatError:
    return FormatError(f"it seems to be {description}")


def read_checked_head(path: Path) -> bytes:
    """Return the first bytes of `path`. Raise if they identify an unsupported type; text, zip and gzip pass."""
    if path.is_dir():
        raise FormatError("it is a folder. Import the label files inside it.")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise FormatError("it is empty.")
    for signature, description in _MESSAGE_BY_SIGNATURE.items():
        if re.match(signature, head, re.DOTALL):
            raise _create_error(description)
    if has_video_suffix(path) and b"\x00" in head:
        raise _create_error(_VIDEO_MESSAGE)
    # Text in UTF-16 has zero bytes too, but no other control codes.
    if b"\x00" in head and re.search(rb"[\x01-\x08\x0e-\x1f]", head) and not re.match(rb"PK|\x1f\x8b|\xff\xfe", head):
        raise _create_error(f"binary data of an unknown kind. {_SUPPORTED_FORMATS_HINT}")
    return head


def create_unknown_zip_error(names: list[str]) -> FormatError:
    for pattern, description in _MESSAGE_BY_ZIP_MEMBER.items():
        if any(re.fullmatch(pattern, name) for name in names):
            return _create_error(description)
    return _create_error(f"a zip archive, but not CVAT's, which holds annotations.xml. {_UNPACK_HINT}")


def create_unknown_gzip_error() -> FormatError:
    return _create_error(f"a gzip archive, but not a BORIS project. {_UNPACK_HINT}")


def create_unknown_xml_error(root_tag: str) -> FormatError:
    local_name = root_tag.rpartition("}")[2]
    default = f"XML, but neither CVAT's nor ELAN's. {_SUPPORTED_FORMATS_HINT}"
    return _create_error(_MESSAGE_BY_ROOT_TAG.get(local_name, default))


def create_unknown_json_error(document: Any) -> FormatError:
    first_item = document[0] if isinstance(document, list) and document else document
    keys = set(first_item) if isinstance(first_item, dict) else set()
    for required_keys, description in _MESSAGE_BY_JSON_KEYS.items():
        if keys.issuperset(required_keys):
            return _create_error(description)
    description = "JSON, but not Label Studio's (export as JSON), BORIS's or CholecT50's."
    return _create_error(f"{description} {_SUPPORTED_FORMATS_HINT}")
