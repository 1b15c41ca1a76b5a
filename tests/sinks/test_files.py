import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

from nidplug.alerts.alert import Sample
from nidplug.flows import FLOW, Flows
from nidplug.judges.scorer import Verdicts
from nidplug.service.state.folders import Folders
from nidplug.settings import Settings
from nidplug.sinks.files.folder import file_sinks
from nidplug.sinks.files.scores import ScoresFile
from tests.support.logs import save
from tests.support.program import alerts_in
from tests.support.siem import alert, new_server, notices_in

both_forms = pytest.mark.parametrize("as_json", [False, True])


def write(sinks, *alerts):
    for sink in sinks:
        sink.write(alerts)


@both_forms
def test_a_new_server_has_a_notice_of_its_own(as_json, tmp_path):
    write(file_sinks(tmp_path, None, as_json), alert(), new_server(), alert(is_new=False, is_milestone=True))
    opening, news = notices_in(tmp_path / "notice.log")
    assert (opening["dst"], opening["id.resp_h"], opening["uid"]) == ("192.0.2.1", "192.0.2.1", "C0")
    assert (news["src"], news["dst"], news["p"]) == ("10.0.0.1", "198.51.100.2", "8443")
    assert "now also to c2.example at 198.51.100.2:8443" in news["msg"]
    assert not news.keys() & {"uid", "id.resp_h"}


def test_a_new_servers_eve_record_names_no_flow(tmp_path):
    sample = Sample("77", "10.0.0.1", 40000, "192.0.2.1", 22, "tcp")
    states = alert(sample=sample), new_server(sample=sample), alert(is_new=False, is_milestone=True)
    write(file_sinks(None, tmp_path / "eve.json"), *states)
    opening, news = map(json.loads, (tmp_path / "eve.json").read_text().splitlines())
    assert (opening["dest_ip"], opening["flow_id"]) == ("192.0.2.1", 77)
    assert (news["src_ip"], news["dest_ip"], news["dest_port"]) == ("10.0.0.1", "198.51.100.2", 8443)
    assert not news.keys() & {"flow_id", "community_id", "src_port"}


@both_forms
@pytest.mark.parametrize("has_rows", [False, True])
def test_a_notice_log_that_zeek_takes_over_is_left_alone(as_json, has_rows, tmp_path):
    """Zeek empties the file as it opens it, and its first row waits in a buffer."""
    write(sinks := file_sinks(tmp_path, None, as_json), alert(flows=1))
    with (tmp_path / "notice.log").open("w") as zeeks:
        zeeks.write('{"ts":1}\n' if has_rows else "")
        zeeks.flush()
        write(sinks, alert(flows=2))
    if has_rows:  # then a later empty one is Zeek's too
        save(tmp_path / "notice.log", "")
        write(sinks, alert(flows=3))
    assert (tmp_path / "notice.log").read_text() == ""
    assert [row["n"] for row in notices_in(tmp_path / "nidplug_notice.log")] == (
        ["2", "3"] if has_rows else ["2"]
    )


def test_an_empty_file_under_the_second_name_is_ours(tmp_path):
    for name in ("notice.log", "nidplug_notice.log"):
        save(tmp_path / name, "")
    write(file_sinks(tmp_path, None), alert())
    assert len(notices_in(tmp_path / "nidplug_notice.log")) == 1


@both_forms
def test_a_deleted_folder_is_made_again(as_json, tmp_path):
    out = tmp_path / "a/out"
    with Folders(Settings(out=out)) as folders:
        folders.hold()
        sinks = file_sinks(out, out / "eve.json", as_json)
        shutil.rmtree(out.parent)
        write(sinks, alert())
    assert len(notices_in(out / "notice.log")) == len(alerts_in(out)) == 1
    assert (out / "eve.json").read_text().count("\n") == 1


HEADER, ROW = "uid,score,label,ts,src,src_port,dst,dst_port\n", "C0,0.5,Benign,0.000000,::,0,::,0\n"


def write_score(scores, score):
    scores.write(
        Flows(np.zeros(1, FLOW), pa.array(["C0"])), Verdicts(np.float32([score]), np.int16([0])), ["Benign"]
    )


@pytest.mark.parametrize(
    "lose",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.rename(path.with_suffix(".1")),
        lambda path: path.write_text(""),
    ],
    ids=["deleted", "renamed", "emptied"],
)
def test_a_services_scores_start_again_with_their_header(lose, tmp_path):
    scores = ScoresFile(path := tmp_path / "out/scores.csv", append=True)
    write_score(scores, 0.25)
    lose(path)
    write_score(scores, 0.5)
    scores.close()
    assert path.read_text() == HEADER + ROW


def test_an_earlier_releases_scores_never_get_ragged(tmp_path, warnings):
    old = "uid,score,label\nC9,0.1,Benign\n"
    scores = ScoresFile(path := save(tmp_path / "scores.csv", old), append=True)
    write_score(scores, 0.5)
    assert (path.read_text(), len(warnings)) == (old + "C0,0.5,Benign\n", 1)
    rotated = path.rename(tmp_path / "scores.1")
    for file in (scores, ScoresFile(rotated)):
        write_score(file, 0.5)
        file.close()
    assert path.read_text() == rotated.read_text() == HEADER + ROW


def test_anothers_file_in_the_place_of_the_scores_is_left_alone(tmp_path):
    scores = ScoresFile(path := tmp_path / "scores.csv", append=True)
    save(tmp_path / "other", "mine\n").replace(path)
    with pytest.raises(FileExistsError, match="not a scores file"):
        write_score(scores, 0.5)
    scores.close()
    assert path.read_text() == "mine\n"
