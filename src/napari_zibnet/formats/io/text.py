"""Reading text, JSON and XML from untrusted files, with size limits."""

import io
import json
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring, iterparse

from ...errors import FormatError

# Tables and CVAT's XML are streamed, so their limits allow for exports of 10 million frames.
MAX_DOCUMENT_BYTES = 256_000_000
MAX_TABLE_BYTES = 2_000_000_000
MAX_XML_BYTES = 64_000_000_000
_MAX_LINE_LENGTH = 1_000_000
_READ_BLOCK_SIZE = 65_536

type StreamOpener = Callable[[], IO[bytes]]


def check_size(size_bytes: int, max_bytes: int, subject: str = "it") -> None:
    if size_bytes > max_bytes:
        raise FormatError(f"{subject} is larger than {max_bytes // 10**6:,} MB, the limit for this kind of label file.")


def create_opener(path: Path) -> StreamOpener:
    return lambda: path.open("rb")


def read_bytes(path: Path) -> bytes:
    check_size(path.stat().st_size, MAX_DOCUMENT_BYTES)
    return path.read_bytes()


def read_lines(path: Path) -> Iterator[str]:
    check_size(path.stat().st_size, MAX_TABLE_BYTES)
    return chain.from_iterable(map(io.StringIO, _iter_line_blocks(path)))


def _iter_line_blocks(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            while block := file.read(_READ_BLOCK_SIZE):
                rest_of_line = file.readline(_MAX_LINE_LENGTH)
                if "\0" in block or "\0" in rest_of_line:
                    raise FormatError("it is damaged, or not UTF-8 text: it holds zero bytes.")
                if len(rest_of_line) == _MAX_LINE_LENGTH:
                    raise FormatError(f"it is no table: one of its lines has over {_MAX_LINE_LENGTH:,} characters.")
                yield block + rest_of_line
    except UnicodeDecodeError as error:
        raise FormatError("it is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from error


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except RecursionError as error:
        raise FormatError("its JSON is nested too deeply.") from error
    except ValueError as error:
        raise FormatError(f"it is not valid JSON: {error}.") from error


@contextmanager
def _translate_xml_errors() -> Generator[None]:
    try:
        yield
    except DefusedXmlException as error:
        raise FormatError("its XML declares entities, which are never expanded.") from error
    except (ElementTree.ParseError, LookupError) as error:  # LookupError: an unknown encoding
        raise FormatError(f"it is not valid XML: {error}.") from error


def parse_xml(content: bytes | str) -> Element:
    with _translate_xml_errors():
        return fromstring(content)


def read_root_tag(opener: StreamOpener) -> str:
    """Return the root tag, and raise if the file declares entities, which must precede the root."""
    with opener() as file, _translate_xml_errors():
        _, root = next(iterparse(io.BytesIO(file.read(_MAX_LINE_LENGTH)), ("start",)))
    return root.tag


def stream_xml(opener: StreamOpener, *, chunked_tag: str) -> Iterator[tuple[Element, list[Element]]]:
    """Yield each child of the root with its children, then discard them to limit memory.

    An element with the tag `chunked_tag` may be yielded several times, each time with its next children.
    """
    read_root_tag(opener)
    parser: Any = ElementTree.XMLPullParser(("start",))
    root, buffered_bytes = None, 0
    with opener() as file, _translate_xml_errors():
        for block in iter(partial(file.read, _READ_BLOCK_SIZE), b""):
            parser.feed(block)
            start_events = parser.read_events()
            if root is None:
                _, root = next(start_events, (None, None))
            deque(start_events, maxlen=0)
            buffered_bytes += len(block)
            check_size(buffered_bytes, MAX_DOCUMENT_BYTES, "one of its elements")
            if root is None or not len(root):
                continue
            *closed_elements, open_element = root
            closed_children = open_element[:-1] if open_element.tag == chunked_tag else []
            yield from ((element, element[:]) for element in closed_elements)
            if closed_children:
                yield open_element, closed_children
            if closed_elements or closed_children:
                del root[: len(closed_elements)], open_element[: len(closed_children)]
                buffered_bytes = 0
        parser.close()
    yield from ((element, element[:]) for element in (() if root is None else root))


def serialize_xml(root: Element) -> bytes:
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"
