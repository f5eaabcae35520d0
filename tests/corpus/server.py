"""The web server that the jobs read from. It is outside them, as a real one would be."""

import contextlib
import http.server
import threading
import time
from collections.abc import Iterator

CHUNK = bytes(4096)
CHUNKS_PER_SECOND = 4


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with contextlib.suppress(ConnectionError):
            match self.path.split("/")[1:]:
                case ["status"]:
                    self._announce(len(b"pending"))
                    self.wfile.write(b"pending")
                case ["slow", seconds]:
                    count = int(float(seconds) * CHUNKS_PER_SECOND)
                    self._announce(count * len(CHUNK))
                    for _ in range(count):
                        self.wfile.write(CHUNK)
                        time.sleep(1 / CHUNKS_PER_SECOND)
                case ["half"]:
                    self._announce(2 * len(CHUNK))
                    self.wfile.write(CHUNK)
                    self.rfile.read()  # This returns when the job has gone.
                case ["silent"]:
                    self.rfile.read()

    def _announce(self, length: int) -> None:
        self.send_response_only(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Gives the server's URL."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
