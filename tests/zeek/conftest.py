from contextlib import closing

import pytest

from tests.support.packets import scan_and_sessions
from tests.support.program import socket_folder
from tests.support.zeek import Lab


@pytest.fixture
def lab():
    with closing(Lab()) as made:
        yield made


@pytest.fixture
def sockets():
    with socket_folder() as folder:
        yield folder


@pytest.fixture
def pcap(tmp_path):
    return scan_and_sessions(tmp_path / "scan.pcap")
