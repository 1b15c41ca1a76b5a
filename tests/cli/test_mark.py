import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from nidplug.alerts.alert import Peer
from nidplug.history.queries import History
from nidplug.hunting.marks import NAME, Mark, changing_marks, read_marks
from tests.support.history import all_incidents
from tests.support.logs import row, save, scan, tsv
from tests.support.program import cli, zeek_rows

FORMAT_1 = Path(__file__).parents[1] / "data" / "marks-1.json"


@pytest.fixture
def log(tmp_path):
    others = [sent | {"uid": f"D{sent['uid']}"} for sent in scan(start=5, src="10.0.0.2")]
    return save(tmp_path / "conn.log", tsv([*scan(), *others, row(900)]))


@pytest.fixture
def state(log, tmp_path):
    cli("score", log, "--state", tmp_path / "state")
    return tmp_path / "state"


def ids(state, *flags):
    lines = cli("hunt", "--json", "--state", state, *flags).stdout.splitlines()
    return {found["src"]: found["id"] for found in map(json.loads, lines)}


def test_hunt_and_show_heed_a_mark_until_it_is_taken_back(state):
    both = ids(state)
    cli("mark", both["10.0.0.1"][:6], "false", "--comment", "our\x1b scanner", "--state", state)
    cli("mark", both["10.0.0.2"], "true", "--state", state)
    assert (list(ids(state)), ids(state, "--marked")) == (["10.0.0.2"], both)
    assert "left out 1 incident marked false" in cli("hunt", "--state", state).stderr
    assert "our\\x1b scanner" in cli("show", both["10.0.0.1"], "--state", state).stdout
    assert (state / NAME).stat().st_mode & 0o777 == 0o600
    cli("mark", both["10.0.0.1"][:6], "none", "--state", state)
    assert ids(state) == both
    assert "no alert" in cli("mark", both["10.0.0.1"], "none", "--state", state).stderr


def test_a_false_mark_does_not_hide_a_new_server(state):
    beacon = replace(all_incidents(History(state))[0], label="Command_And_Control")
    mark = Mark.of(beacon, False, "")
    assert mark.holds_for(replace(beacon, flows=9999))
    assert not mark.holds_for(replace(beacon, peers=(*beacon.peers, Peer("203.0.113.1", None, 443, 9))))


def test_marks_made_at_once_are_all_kept(state):
    mark = Mark.of(all_incidents(History(state))[0], True, "")

    def add(number):
        with changing_marks(state) as marks:
            marks[str(number)] = mark

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(12)))
    assert len(read_marks(state)) == 12


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"format": 2}', "newer nidplug"), ('{"format": 1, "marks": {"a": 1}}', "damaged"), ("{", "damaged")],
)
def test_a_file_that_cannot_be_read_is_left_alone(state, text, words):
    name = ids(state)["10.0.0.1"]
    save(state / NAME, text)
    assert words in cli("mark", name, "true", "--state", state).stderr
    assert (state / NAME).read_text() == text


def test_format_1_opens_with_no_history_and_finds_its_flows_whatever_the_ids(log, tmp_path):
    shutil.copy(FORMAT_1, tmp_path / NAME)
    listed = cli("mark", "--list", "--state", tmp_path).stdout.splitlines()[1:]
    assert [line.split()[:2] for line in listed] == [["aaaaaaa", "false"], ["bbbbbbb", "true"]]
    cli("label", log, "--state", tmp_path, "--out", tmp_path / "labelled.log")
    labels = [item["label"] for item in zeek_rows(tmp_path / "labelled.log")]
    assert labels == ["Benign"] * 60 + ["Scan"] * 60 + ["Unknown"]
    later = save(tmp_path / "later.log", tsv([row(90_000)]))
    said = cli("label", later, "--state", tmp_path, "--out", tmp_path / "labelled.log").stderr
    assert said.count("matched no flow") == 2


def test_marks_and_the_allowlist_move_with_the_state(log, tmp_path):
    out, state = tmp_path / "out", tmp_path / "state"
    name = json.loads(cli("hunt", log, "--json", "--host", "10.0.0.1").stdout)["id"]
    cli("mark", name, "false", log, "--state", out)
    cli("allow", name, log, "--state", out)
    assert "on the allowlist" in cli("score", log, "--out", out, "--state", state).stderr
    assert (list(read_marks(state)), read_marks(out)) == ([name], {})
    assert (state / "allowlist.toml").exists()
