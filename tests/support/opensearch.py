"""A real OpenSearch on loopback, without its security plugin."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.program import free_ports, wait_until

PROGRAM = os.environ.get("NIDPLUG_TEST_OPENSEARCH")
needs_opensearch = pytest.mark.skipif(not PROGRAM, reason="NIDPLUG_TEST_OPENSEARCH names no bin/opensearch")
_NOBODY = 65534


class OpenSearch:
    def __init__(self, folder):
        self._folder, self._port = folder, free_ports()
        self.url = f"http://127.0.0.1:{self._port}"
        shutil.copytree(Path(PROGRAM).resolve().parent.parent / "config", folder / "config")
        options = folder / "config/jvm.options"  # less the log that it would write into the installation
        options.write_text(
            re.sub(r".*logs/gc\.log.*", "", options.read_text()) + "\n-XX:TieredStopAtLevel=1\n"
        )
        self._user = None if os.getuid() else _NOBODY  # it refuses to run as root
        for path in (folder, *folder.rglob("*")) if self._user else ():
            os.chown(path, self._user, -1)

    def start(self):
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self._port,
            "transport.port": self._port + 1,
            "path.data": self._folder / "data",
            "path.logs": self._folder / "logs",
        }
        self._process = subprocess.Popen(
            [PROGRAM, "--quiet", *(f"-E{name}={value}" for name, value in settings.items())],
            env=os.environ | {"OPENSEARCH_PATH_CONF": str(self._folder / "config")},
            user=self._user,
        )
        wait_until(self._is_ready, "OpenSearch", 180)

    def _is_ready(self):
        assert self._process.poll() is None, "OpenSearch did not start"
        with suppress(OSError):
            return self.ask("GET", "_cluster/health").get("status") in ("yellow", "green")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def ask(self, method, path, body=None):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request(
                method, f"/{path}", body and json.dumps(body), {"Content-Type": "application/json"}
            )
            return json.load(connection.getresponse())

    def found(self, index, query=None):
        self.ask("POST", f"{index}/_refresh")
        answer = self.ask("POST", f"{index}/_search", {"size": 10_000, "query": query or {"match_all": {}}})
        return [hit["_source"] for hit in answer["hits"]["hits"]]
