import io
import json
import pickle
import shutil
from collections import Counter

import pandas as pd
import pyarrow as pa
import pytest

import nidplug
from nidplug.sources.logs.read import SAMPLE
from tests.support.logs import beacon, in_time_order, row, save, scan
from tests.support.program import cli
from tests.support.side_logs import flat, tunnel


@pytest.fixture(scope="module")
def model():
    return nidplug.load(engine="cpu")


@pytest.fixture(scope="module")
def logs():
    def table(path):
        names = pd.read_csv(path, sep="\t", skiprows=6, nrows=0).columns[1:]
        return pd.read_csv(path, sep="\t", comment="#", names=names)

    return {kind: table(SAMPLE / f"{kind}.log.gz") for kind in ("conn", "dns", "ssl", "http")}


@pytest.fixture(scope="module")
def hunted(model, logs):
    return model.hunt(logs["conn"], dns=logs["dns"], ssl=logs["ssl"], http=logs["http"])


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    assert cli("score", SAMPLE, "--state", folder, "--engine", "cpu").exit_code == 0
    return folder


def printed(state, *flags):
    return [json.loads(line) for line in cli("hunt", "--state", state, "--json", *flags).stdout.splitlines()]


def records(table):
    return table.to_pylist(maps_as_pydicts="strict")


def test_tables_and_a_state_give_what_the_command_prints(hunted, state):
    for found in (hunted, nidplug.hunt(state)):
        assert records(found.incidents) == printed(state)
        assert records(found.leads) == [one for one in printed(state) if not one["alerted"]] != []
        assert records(found.hosts) == printed(state, "--hosts")
    assert hunted.scored.hosts == hunted.hosts
    for table, flags in ((hunted.incidents, ()), (hunted.hosts, ("--hosts",))):
        columns = list(pd.read_csv(io.StringIO(cli("hunt", "--state", state, "--csv", *flags).stdout)))
        assert table.to_pandas().columns[: len(columns)].tolist() == columns


def test_the_filters_are_the_commands(state, tmp_path):
    found = nidplug.hunt(state, since="2h", hosts="10.1.2.0/24", classes=["beacon", "scan"]).incidents
    flags = "--since", "2h", "--host", "10.1.2.0/24", "--class", "beacon", "--class", "scan"
    assert records(found) == printed(state, *flags) != []
    none = nidplug.hunt(state, until=pd.Timestamp("2001-01-01"))
    assert (len(none.leads), len(none.hosts), none.incidents.schema) == (0, 0, found.schema)
    for folder, wrong in ((tmp_path, {}), (state, {"since": "soon"}), (state, {"classes": "bacon"})):
        with pytest.raises(nidplug.InputError):
            nidplug.hunt(folder, **wrong)


def test_a_states_marks_and_allowlist_count(state, tmp_path):
    state, (first, *_) = shutil.copytree(state, tmp_path / "state"), printed(state)
    assert cli("mark", first["id"], "false", "--state", state).exit_code == 0
    save(state / "allowlist.toml", '[[allow]]\nlabel = "Brute_Force"')
    assert records(nidplug.hunt(state).incidents) == printed(state) != printed(state, "--marked")
    assert records(nidplug.hunt(state, marked=True).incidents) == printed(state, "--marked")


def test_each_attacks_rows_have_its_alerts_id(hunted, logs):
    scored, uids = hunted.scored, logs["conn"]["uid"]
    counts, ids = Counter(scored.alert_ids), dict(zip(uids, scored.alert_ids, strict=True))
    assert counts.keys() == {None, *(alert.id for alert in scored.alerts)}
    for alert in scored.alerts:
        assert {ids[uid] for uid in alert.uids} == {alert.id}
        assert alert.flows <= counts[alert.id] <= 1.1 * alert.flows


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_a_beacons_first_flows_have_its_id_and_its_hosts_others_have_none(model, step):
    rows = in_time_order([*beacon(120), *(row(n * n, uid=f"Other{n}") for n in range(5))])[::step]
    scored = pickle.loads(pickle.dumps(model.score(pd.DataFrame(rows))))
    [alert] = scored.alerts
    assert list(scored.alert_ids) == [None if "Other" in one["uid"] else alert.id for one in rows]


def test_allowlisted_flows_within_a_scan_have_no_id(tmp_path):
    rows = scan()
    allowlist = save(tmp_path / "allow.toml", f"[[allow]]\nport = {rows[30]['id.resp_p']}")
    ids = nidplug.load(engine="cpu", allowlist=allowlist).score(pd.DataFrame(rows)).alert_ids
    assert [at for at in range(5, len(rows)) if ids[at] is None] == [30]


def test_in_a_stream_a_tunnels_flows_may_follow_its_lookups(model):
    lookups, stream = pd.DataFrame(flat(tunnel())), model.stream()
    flows = pd.DataFrame([row() | {key: one[key] for key in row().keys() & one.keys()} for one in tunnel()])
    [alert] = stream.score(flows[:1], dns=lookups).alerts
    assert set(stream.score(flows[1:]).alert_ids) == {alert.id}


def test_an_empty_table_gives_empty_tables(model):
    found = model.hunt(pa.Table.from_pylist(scan())[:0])
    assert not any(map(len, (found.incidents, found.hosts, found.scored.alert_ids, found.scored.hosts)))
