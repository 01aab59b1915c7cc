"""Hub and URL downloads, against a mock server on loopback."""

import errno
import hashlib
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx2
import pytest
from huggingface_hub import close_session, constants

from napari_zibnet import ZibnetError
from napari_zibnet.model import weights
from napari_zibnet.model.architectures import ALEXNET, DEFAULT_ARCHITECTURE

CONTENT = b"pretrained weights" * 100
CONTENT_SHA256 = hashlib.sha256(CONTENT).hexdigest()
HUB_WEIGHTS = replace(DEFAULT_ARCHITECTURE.pretrained, sha256=CONTENT_SHA256)


class MockHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers))
        self.send_response(self.server.status_code)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.send_header("ETag", f'"{CONTENT_SHA256}"')
        self.send_header("X-Repo-Commit", HUB_WEIGHTS.revision)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), MockHandler) as mock:
        mock.requests, mock.status_code, mock.content = [], 200, CONTENT
        mock.url = f"http://127.0.0.1:{mock.server_port}"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def closed_port_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(params=["hub", "url"])
def download(request, tmp_path, monkeypatch):
    """Return a function that downloads from a base URL into an initially empty cache."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "ZIBNET_WEIGHTS"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the hub client's retries

    def download_from(url):
        if request.param == "url":
            url_weights = replace(ALEXNET.pretrained, url=f"{url}/alexnet.pth", sha256=CONTENT_SHA256)
            return weights.fetch_pretrained_file(url_weights)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        return weights.fetch_pretrained_file(HUB_WEIGHTS)

    close_session()  # the hub's shared client reads the proxy variables when it is created
    yield download_from
    close_session()


@pytest.mark.parametrize("download", ["hub"], indirect=True)
def test_the_pinned_revision_is_requested_without_a_token_at_any_timeout(download, server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_mock")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1_500_000_000)
    assert download(server.url).read_bytes() == CONTENT
    expected_path = f"/timm/convnext_tiny.fb_in22k/resolve/{HUB_WEIGHTS.revision}/model.safetensors"
    assert {(request.path, request.headers["Authorization"]) for request in server.requests} == {(expected_path, None)}


def test_a_cached_file_is_downloaded_again_only_if_corrupt(download, server):
    path = download(server.url)
    server.requests.clear()
    assert (download(server.url), server.requests) == (path, [])
    path.write_bytes(CONTENT[:-1] + b"!")
    assert download(server.url).read_bytes() == CONTENT


def test_a_file_with_the_wrong_hash_is_discarded(download, server):
    server.content = CONTENT[:-1] + b"!"
    with pytest.raises(ZibnetError, match="wrong SHA-256"):
        download(server.url)
    server.content = CONTENT
    assert download(server.url).read_bytes() == CONTENT


@pytest.mark.parametrize("status_code", [401, 403, 404, 503])
def test_an_http_refusal_names_its_status(download, server, status_code):
    server.status_code = status_code
    with pytest.raises(ZibnetError, match=f"refused with HTTP {status_code}"):
        download(server.url)


def test_an_unreachable_host_is_reported_as_offline(download, closed_port_url):
    with pytest.raises(ZibnetError, match=r"unreachable.*offline"):
        download(closed_port_url)


@pytest.mark.parametrize("is_listening", [True, False])
def test_a_proxy_failure_names_the_proxy_and_not_its_password(
    download, server, closed_port_url, monkeypatch, is_listening
):
    proxy_url = server.url if is_listening else closed_port_url
    monkeypatch.setenv("HTTPS_PROXY", proxy_url.replace("//", "//user:secret@"))
    with pytest.raises(ZibnetError, match="proxy refused.*407" if is_listening else "through the proxy") as raised:
        download(closed_port_url.replace("http", "https"))
    assert "secret" not in str(raised.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
def test_an_untrusted_certificate_is_named(download, server, tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with pytest.raises(ZibnetError, match=r"certificate was not trusted.*SSL_CERT_FILE"):
        download(server.url.replace("http", "https"))


@pytest.mark.parametrize(("download", "directory"), [("hub", "cache"), ("url", "checkpoints")], indirect=["download"])
def test_a_full_disk_names_the_cache_directory(download, directory, server, monkeypatch):
    def raise_disk_full(response, chunk_size=None):
        yield CONTENT[:10]
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(httpx2.Response, "iter_bytes", raise_disk_full)
    monkeypatch.setattr(httpx2.Response, "read", lambda response: b"")
    with pytest.raises(ZibnetError, match=f"disk that holds .*{directory} is full"):
        download(server.url)


def test_installing_weights_verifies_the_hash_of_the_whole_file(tmp_path):
    with weights.copy_weights_to(tmp_path).open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"\xff" * 4)
    with pytest.raises(ZibnetError, match="wrong SHA-256"):
        weights.install_weights_from(tmp_path)
