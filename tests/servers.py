"""Stores on loopback: a real S3 server, a relay that delays and counts, and imitations."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.sax.saxutils import escape

KEY, SECRET = "dummykeyid", "ZHVtbXlzZWNyZXQ="
_DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


def environment(endpoint, home):
    """Every client gets dummy keys and this endpoint, so that none looks anywhere else."""
    account = {"private_key": "", "private_key_id": "", "client_email": ""}
    google = Path(home, "google.json")
    google.write_text(json.dumps(account | {"gcs_base_url": endpoint, "disable_oauth": True}))
    return {
        "HOME": str(home),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GOOGLE_SERVICE_ACCOUNT": str(google),
        "AZURE_STORAGE_CONNECTION_STRING": (
            f"AccountName=account;AccountKey={SECRET};BlobEndpoint={endpoint}"
        ),
        "HF_ENDPOINT": endpoint,
        "HF_TOKEN": SECRET,
    }


def weed():
    """SeaweedFS's program, or None."""
    return os.environ.get("DCTVISION_TEST_WEED") or shutil.which("weed")


@contextmanager
def real_s3(folder):
    """Yield the port of a SeaweedFS server, and a client with which to fill its bucket `data`."""
    import boto3
    from botocore.config import Config

    identity = {"name": "test", "actions": ["Admin", "Read", "Write", "List"]}
    identity["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{grpc}"
        for part in ("s3", "master", "volume", "filer")
        for grpc in ("", ".grpc")
    ]
    ports = _free_ports(len(names))
    command = [weed(), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=."]
    command += ["-master.telemetry=false", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock", "-volume.max=30"]
    command += ["-master.raftHashicorp", "-master.electionTimeout=1s"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{ports[0]}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"max_attempts": 0}, proxies={}),
    )
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not _is_open(ports[0]):
            assert server.poll() is None and time.monotonic() < deadline, (
                folder / "log"
            ).read_text()
            time.sleep(0.2)
        client.create_bucket(Bucket="data")
        yield ports[0], client
    finally:
        server.kill()
        server.wait()


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    """Passes connections on to a port, holds each request back, and counts what comes back."""

    def __init__(self, port, delay=0.0):
        self.requests, self._sizes = [], []
        self._port, self._delay = port, delay
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def sent(self):
        return sum(self._sizes)

    def reset(self):
        self.requests.clear()
        self._sizes.clear()

    def close(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._socket.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._port))
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for work in (self._up, self._down):
                    threading.Thread(target=work, args=(client, server), daemon=True).start()

    def _up(self, client, server):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if request := re.match(rb"(GET|HEAD) \S+", data):
                    self.requests.append(request[0].decode())
                    time.sleep(self._delay)
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _down(self, client, server):
        buffer = memoryview(bytearray(1 << 20))
        with client, server, suppress(OSError):
            while size := server.recv_into(buffer):
                self._sizes.append(size)
                client.sendall(buffer[:size])


class Imitation(ThreadingHTTPServer):
    """Serves a folder as a web site, as the bucket `data` of each cloud, and as the Hub's `o/data`.

    `fault(path)` may return a status, `drop`, `cut` or `stall` for a request of a file's bytes.
    """

    request_queue_size = 128

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.url = Path(root), f"http://127.0.0.1:{self.server_port}"
        self.fault, self.admits, self.has_ranges = lambda path: None, lambda request: True, True
        self.logins, self.headers = set(), {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def location(self, scheme):
        return {"http": f"{self.url}/data", "hf": "hf://datasets/o/data"}.get(
            scheme, f"{scheme}://data"
        )

    def handle_error(self, request, address):
        """Clients hang up on the faults."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        parts, root = urlsplit(self.path), self.server.root
        path, query = unquote(parts.path), {k: v[0] for k, v in parse_qs(parts.query).items()}
        self.server.logins.add(self.headers.get("Authorization"))
        if not self.server.admits(self):
            return self._send(403, f"<Error>{self.path} {self.headers}</Error>".encode())
        if "list-type" in query or query.get("comp") == "list":
            return self._list_bucket(query.get("prefix", ""), "comp" in query)
        if found := re.fullmatch("/api/datasets/o/data/tree/main/?(.*)", path):
            return self._list_hub(root / found[1], int(query.get("page", 0)))
        if found := re.fullmatch("/datasets/o/data/resolve/main/(.*)", path):
            linked = {"X-Linked-Etag": f'"{_version(root / found[1])}"'}
            return self._send(302, b"", linked | {"Location": f"/data/{quote(found[1])}"})
        file = root / path.removeprefix("/data").strip("/")
        if file.is_dir() and path.endswith("/"):
            names = [
                "../",
                "?sort=name",
                *(quote(p.name) + "/" * p.is_dir() for p in file.iterdir()),
            ]
            page = "".join(f'<a href="{name}">a file</a>' for name in names)
            return self._send(200, page.encode(), {"Content-Type": "text/html"})
        return self._send_file(file) if file.is_file() else self._send(404, b"")

    do_HEAD = do_GET

    def _send_file(self, file):
        content, status = file.read_bytes(), 200
        headers = {"ETag": f'"{_version(file)}"', "Last-Modified": _DATE}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and self.server.has_ranges:
            size, start = len(content), int(wanted[1])
            content, status = content[start : int(wanted[2]) + 1], 206
            headers["Content-Range"] = f"bytes {start}-{start + len(content) - 1}/{size}"
        is_bytes = self.command == "GET" and len(content) > 1
        fault = self.server.fault(file.name) if is_bytes else None
        if isinstance(fault, int):
            self._send(fault, b"")
        elif fault == "stall":
            time.sleep(1.5)
        self.close_connection = isinstance(fault, str)
        if fault in (None, "cut"):
            self._send(status, content, headers, len(content) // 2 if fault else None)

    def _list_bucket(self, prefix, is_azure):
        folder, items = self.server.root / prefix, []
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            name, size, version = escape(prefix + path.name), path.stat().st_size, _version(path)
            if path.is_dir():
                outer, inner = ("BlobPrefix", "Name") if is_azure else ("CommonPrefixes", "Prefix")
                items.append(f"<{outer}><{inner}>{name}/</{inner}></{outer}>")
            elif is_azure:
                items.append(
                    f"<Blob><Name>{name}</Name><Properties><Last-Modified>{_DATE}</Last-Modified>"
                    f"<Etag>{version}</Etag><Content-Length>{size}</Content-Length>"
                    "<Content-Type>image/jpeg</Content-Type></Properties></Blob>"
                )
            else:
                items.append(
                    f"<Contents><Key>{name}</Key><Size>{size}</Size><ETag>&quot;{version}&quot;"
                    "</ETag><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
                )
        page = "<ListBucketResult>{}</ListBucketResult>"
        page = "<EnumerationResults><Blobs>{}</Blobs></EnumerationResults>" if is_azure else page
        self._send(200, page.format("".join(items)).encode())

    def _list_hub(self, folder, page):
        if not folder.is_dir():
            return self._send(404, b"")
        entries = [
            {"path": str(path.relative_to(self.server.root)), "size": path.stat().st_size}
            | {"type": "directory" if path.is_dir() else "file", "oid": "0"}
            | {"lfs": {"oid": _version(path)}}
            for path in sorted(folder.iterdir())
        ]
        more = {
            "Link": f'<{self.server.url}{urlsplit(self.path).path}?page={page + 1}>; rel="next"'
        }
        body = json.dumps(entries[3 * page : 3 * page + 3]).encode()
        return self._send(200, body, more if len(entries) > 3 * page + 3 else {})

    def _send(self, status, body, headers=None, cut_at=None):
        self.send_response(status)
        for name, value in (self.server.headers | (headers or {})).items():
            self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_at])


def _version(file):
    return f"{file.stat().st_mtime_ns:x}" if file.exists() else ""
