"""Serves /metrics and /health. Only on loopback, since neither asks who is calling."""

import logging
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from prometheus_client import MetricsHandler

from nidplug.base.text import printable
from nidplug.errors import OutputError
from nidplug.service.monitoring.health import Health
from nidplug.service.monitoring.metrics import registry_of

log = logging.getLogger(__name__)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):  # a scraper may hang up at any time
            log.error("can't serve the metrics: %r", error)


@contextmanager
def serve_metrics(port: int, health: Health) -> Iterator[None]:
    """In threads of its own, so that a stalled loop can still be told of."""

    class Handler(MetricsHandler):
        registry, timeout = registry_of(health), 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path != "/health":
                self._say(HTTPStatus.NOT_FOUND, ["try /metrics or /health"])
            elif found := health.problems():
                self._say(HTTPStatus.SERVICE_UNAVAILABLE, found)
            else:
                self._say(HTTPStatus.OK, ["ok"])

        def _say(self, status: HTTPStatus, lines: list[str]) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write("".join(printable(line) + "\n" for line in lines).encode())

    try:
        server = _Server(("127.0.0.1", port), Handler)
    except OSError as error:
        raise OutputError(f"can't serve metrics on port {port}: {error.strerror}") from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log.info("metrics at http://127.0.0.1:%d/metrics, health at /health", port)
        try:
            yield
        finally:
            server.shutdown()
