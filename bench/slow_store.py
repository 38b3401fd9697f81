"""As much of S3 as reading one object takes, with a delay for each request.

The kernel sends the bytes, so that the server takes little of the processors that it shares with its client.
"""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class SlowStore(ThreadingHTTPServer):
    """It has `file` under every name."""

    request_queue_size = 256

    def __init__(self, file: Path, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.file, self.delay = file, delay
        self.lengths_sent: list[int] = []

    def variables(self) -> dict[str, str]:
        """What a client needs in its environment."""
        endpoint = f"http://127.0.0.1:{self.server_port}"
        return {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}


class _Request(BaseHTTPRequestHandler):
    server: SlowStore
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self) -> None:
        self._begin(200, self.server.file.stat().st_size, {})

    def do_GET(self) -> None:
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self._begin(206, last + 1 - first, {"Content-Range": f"bytes {first}-{last}/{self.server.file.stat().st_size}"})
        with self.server.file.open("rb") as file:
            self.server.lengths_sent.append(self.connection.sendfile(file, first, last + 1 - first))

    def _begin(self, status: int, length: int, headers: dict[str, str]) -> None:
        time.sleep(self.server.delay)
        self.send_response_only(status)
        known = {"Content-Length": str(length), "ETag": '"1"', "Last-Modified": self.date_time_string(0)}
        for name, value in {**known, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
