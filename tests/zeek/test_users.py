"""Who can use the default sockets: Zeek and the engine as different users, in a lab with a /run of its own."""

import os
import sys

import pytest

from tests.support.program import engine, wait_until
from tests.support.zeek import SCRIPTS, needs_zeek, notices, start_zeek

pytestmark = needs_zeek

ANALYST, STRANGER = 41001, 41002
CONNECT = """
import socket, sys
for path in sys.argv[1:]:
    print(socket.socket(socket.AF_UNIX).connect_ex(path))
"""


@pytest.fixture
def users(lab, tmp_path):
    lab.open_to_all(tmp_path)
    return {number: lab.add_user(number, tmp_path / str(number)) for number in (ANALYST, STRANGER)}


def sudo(user):
    return ["env", "-i", f"PATH={os.environ['PATH']}", "HOME=/root", f"SUDO_UID={user}"]


def read_pcap(lab, user, pcap, folder, wait="60sec"):
    script = f"cd {folder} && zeek -C -r {pcap} {SCRIPTS} Nidplug::engine_wait={wait} 2>&1"
    return lab.run(*user, "sh", "-c", script)


def choose_folder(lab, user):
    """Runs Zeek's search for the folder, and returns its choice."""
    command = ("zeek", "-b", f"{SCRIPTS}/sockets.zeek", "-e", "module Nidplug; print socket_folder()")
    return lab.run(*user, *command).strip()


def owner(lab):
    return int(lab.run("stat", "-c", "%u", "/run/nidplug"))


def test_sudo_zeek_reaches_its_users_engine_and_nobody_else_does(lab, users, pcap, tmp_path):
    home = tmp_path / str(ANALYST)
    with engine(home, prefix=[*lab.beside, *users[ANALYST]]) as running:
        assert "scored 102 flows" in read_pcap(lab, users[ANALYST], pcap, home)
        start_zeek(lab, live := tmp_path / "live", prefix=sudo(ANALYST))
        lab.scan(100)
        wait_until(lambda: notices(live), "the notice")
        assert "scored 102 flows" in read_pcap(lab, sudo(ANALYST), pcap, tmp_path)

        assert not lab.run("ss", "--no-header", "--listening", "--tcp", "--udp")
        paths = lab.run("find", "/run/nidplug", f"/run/home{ANALYST}/.nidplug", "-type", "s").split()
        assert lab.run(*users[ANALYST], sys.executable, "-c", CONNECT, *paths).split() == ["0"] * 8
        assert lab.run(*users[STRANGER], sys.executable, "-c", CONNECT, *paths).split() == ["13"] * 8
        assert "no engine answered" in read_pcap(lab, users[STRANGER], pcap, tmp_path / str(STRANGER), "1sec")
        assert running.said.count("an offline Zeek joined") == 2

        choose_folder(lab, sudo(STRANGER))
        assert owner(lab) == ANALYST  # while that user's engine listens
    choose_folder(lab, sudo(STRANGER))
    assert owner(lab) == STRANGER


def test_another_user_cannot_make_the_folder_first(lab, users):
    for folder in ("/run/nidplug", f"/run/home{ANALYST}/.nidplug"):
        assert "denied" in lab.run(*users[STRANGER], "sh", "-c", f"! LC_ALL=C mkdir {folder} 2>&1")
    assert choose_folder(lab, []) == "/run/nidplug"
    assert choose_folder(lab, users[ANALYST]) == f"/run/home{ANALYST}/.nidplug"


def test_a_named_folder_that_another_user_made_first_is_refused(lab, users):
    lab.run("mkdir", "-m", "1777", "/run/tmp")
    lab.run(*users[STRANGER], "mkdir", "-m", "700", "/run/tmp/taken")
    assert choose_folder(lab, ["env", "NIDPLUG_SOCKET_DIR=/run/tmp/taken"]) == ""
    assert choose_folder(lab, ["env", "NIDPLUG_SOCKET_DIR=/run/tmp/free"]) == "/run/tmp/free"
    assert lab.run("stat", "-c", "%u %a", "/run/tmp/free") == "0 700\n"


def test_the_services_folder_stays_the_services(lab, users):
    lab.run("install", "-d", "-m", "750", "-o", ANALYST, "-g", ANALYST, "/run/nidplug")  # as systemd does
    assert choose_folder(lab, sudo(STRANGER)) == "/run/nidplug"
    assert owner(lab) == ANALYST
    assert choose_folder(lab, [*users[ANALYST], "HOME=/"]) == "/run/nidplug"
    assert choose_folder(lab, [*users[STRANGER], "HOME=/"]) == ""
