"""Downloading with SHA-256 verification, and error messages that name the cause of a failure."""

import errno
import hashlib
import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from ..errors import Remedy, ZibnetError
from ..files import atomic_path

_TIMEOUT_SECONDS = 60
HASH_MISMATCH_MESSAGE = (
    "the file received has the wrong SHA-256 hash, so it was discarded. Try again, or on another network."
)


def has_sha256(path: Path, expected_sha256: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == expected_sha256


def download_file(url: str, target: Path, expected_sha256: str) -> None:
    """Download `url`. Replace `target` only if the complete file has `expected_sha256`."""
    with atomic_path(target) as temporary_path:
        request = httpx2.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS)
        with request as response, temporary_path.open("wb") as file:
            file.writelines(response.raise_for_status().iter_bytes())
        if not has_sha256(temporary_path, expected_sha256):
            raise ZibnetError(HASH_MISMATCH_MESSAGE)


@contextmanager
def translate_download_errors(description: str, url: str, directory: Path, remedy: Remedy) -> Generator[None]:
    """Turn any failure to download from `url` into `directory` into a ZibnetError."""
    try:
        yield
    except Exception as error:  # the hub's client raises many unrelated types
        cause = _describe_failure(error, url, directory)
        raise ZibnetError(f"Could not download {description} from {urlsplit(url).hostname}: {cause}", remedy) from error


def _describe_failure(error: BaseException, url: str, directory: Path) -> str:
    # The hub's client wraps certificate and HTTP errors in the error that it raises when offline.
    chain = list(_walk_causes(error))

    def find_cause[Error: BaseException](error_type: type[Error]) -> Error | None:
        return next((cause for cause in chain if isinstance(cause, error_type)), None)

    if find_cause(ZibnetError):
        return str(error)
    if certificate_error := find_cause(ssl.SSLCertVerificationError):
        reason = getattr(certificate_error, "verify_message", certificate_error)  # absent on Windows and macOS
        return (
            f"its TLS certificate was not trusted ({reason}). If your network inspects HTTPS, set SSL_CERT_FILE to "
            "a file with your organization's root certificate."
        )
    if proxy_error := find_cause(httpx2.ProxyError):
        return f"the proxy refused the connection ({proxy_error}). Check HTTPS_PROXY, with its user name and password."
    if (response := getattr(find_cause(httpx2.HTTPError), "response", None)) is not None:
        return (
            f"the request was refused with HTTP {response.status_code} ({response.reason_phrase}). "
            "Try again later, or ask whether a firewall blocks that host."
        )
    if transport_error := find_cause(httpx2.TransportError):
        reason = str(transport_error).rstrip(".") or type(transport_error).__name__
        if _uses_proxy(url):
            return f"the connection through the proxy failed ({reason}). Check HTTPS_PROXY."
        if isinstance(transport_error, httpx2.TimeoutException):
            return "the connection timed out. Check the network, and whether it needs a proxy in HTTPS_PROXY."
        if isinstance(transport_error, httpx2.ConnectError) and not find_cause(ssl.SSLError):
            return f"the host is unreachable ({reason}). This machine may be offline, or need a proxy in HTTPS_PROXY."
        return f"the connection broke ({reason}). Try again."
    if any(getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT) for cause in chain):
        return f"the disk that holds {directory} is full. Free some space, and try again."
    return f"{str(chain[-1]).rstrip('.') or type(chain[-1]).__name__}."


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    visited: list[BaseException] = []
    while error is not None and error not in visited:  # a re-raised error can form a cycle
        visited.append(error)
        yield error
        error = error.__cause__ or error.__context__


def _uses_proxy(url: str) -> bool:
    parts = urlsplit(url)
    return bool(getproxies().keys() & {parts.scheme, "all"}) and not proxy_bypass(parts.netloc)
