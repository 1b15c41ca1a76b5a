import os
import shutil
import socket
import stat
from contextlib import closing

import pytest

from nidplug.link import folders
from nidplug.link.bus import Bus
from nidplug.link.endpoints import Endpoints, PrivateSockets
from nidplug.link.finders import offline_sockets, zeek_finders
from nidplug.settings import Settings
from tests.support.program import socket_folder


@pytest.fixture
def folder():
    with socket_folder() as parent:
        yield parent / "sockets"


def listening(folder):
    return closing(Bus(PrivateSockets(1, folder), "topic"))


def accepts(folder):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(folder / "live-1.flows")) == 0


def test_the_folder_is_private_whatever_the_umask_and_is_left_empty(folder):
    umask = os.umask(0)
    try:
        with listening(folder / "inner"):
            assert accepts(folder / "inner")
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))] == [0o700, 0o700]


def test_the_services_group_cannot_connect(folder, monkeypatch):
    folder.mkdir(0o750)
    monkeypatch.setattr(folders, "SYSTEM_FOLDER", folder)
    monkeypatch.setenv("HOME", "")
    with listening(None):
        assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in folder.glob("*s")] == [0, 0]


def test_a_second_engine_waits_its_turn_and_warns_once(folder, warnings):
    first = Bus(PrivateSockets(1, folder), "topic")
    before = (folder / "live-1.flows").stat()
    with listening(folder) as second:
        second.keep_listening()
        assert (folder / "live-1.flows").stat() == before
        first.close()
        second.keep_listening()
        assert accepts(folder)
    [warning] = warnings
    assert "another engine is listening" in warning


@pytest.mark.parametrize("lost", ["", "live-1.flows", "live-1.lock"])
def test_what_is_deleted_is_made_again(folder, lost):
    with listening(folder) as bus:
        (os.unlink if lost else shutil.rmtree)(folder / lost)
        bus.keep_listening()
        assert accepts(folder)
        assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize(
    ("mode", "name", "words"),
    [
        (0o755, "", "every user can enter"),
        (0o777, "inner", "every user can change"),
        (0o700, "x" * 99, "107"),
    ],
)
def test_a_bad_folder_is_not_used(folder, mode, name, words, warnings):
    folder.mkdir()
    folder.chmod(mode)
    with listening(folder / name):
        assert not list(folder.iterdir())
    assert words in warnings[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's folder")
@pytest.mark.parametrize("through_link", [False, True])
def test_a_folder_that_another_user_made_first_is_not_used(folder, through_link, warnings):
    (taken := folder / "taken").mkdir(0o700, parents=True)
    folder.chmod(0o1777)
    os.chown(taken, 41002, 41002)
    (link := folder.parent / "link").symlink_to(taken)
    with listening(link if through_link else taken):
        assert not list(taken.iterdir())
    assert "belongs to user 41002" in warnings[0]


def test_port_settings_number_the_sockets_and_only_named_endpoints_are_joined(tmp_path):
    def place(**settings):
        return zeek_finders(Settings(**settings))["zeek"]()

    assert place(live_port=6000) == place(live_port=6000, curve_dir=tmp_path) == PrivateSockets(6000)
    named = {"subscribe": "tcp://127.0.0.1:1", "publish": "tcp://127.0.0.1:2"}
    assert place(**named) == Endpoints(**named)
    assert offline_sockets(Settings(offline_port=6002)).name == "offline-6002"
    assert offline_sockets(Settings(offline_port=0)) is None
