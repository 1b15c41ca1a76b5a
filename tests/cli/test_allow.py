import json
import random
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from nidplug.alerts.alert import Peer
from nidplug.alerts.allowlist import allowed
from nidplug.alerts.covering import covering, without_allowed
from nidplug.alerts.finding import Kind
from nidplug.alerts.narrowest import as_toml, narrowest
from nidplug.alerts.policy import Policy
from nidplug.alerts.rules import rule_of
from nidplug.base.arrays import strings
from nidplug.history.queries import History
from nidplug.sensor import Sensor
from nidplug.sources.logs.read import SAMPLE
from nidplug_training.data.sites import read_batches
from nidplug_training.simulation import quiet
from tests.support.history import all_incidents
from tests.support.logs import UNANSWERED, flows_of, lines, row, save, scan, tsv
from tests.support.program import alerts_in, cli, engine, wait_until
from tests.support.quiet import HOST, OTHER, browse, new_logs


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    cli("score", SAMPLE, "--state", folder := tmp_path_factory.mktemp("state"))
    return folder


@pytest.fixture
def state(scored, tmp_path):
    return shutil.copytree(scored, tmp_path / "state")


def hunted(*arguments):
    return [json.loads(line) for line in cli("hunt", "--json", *arguments).stdout.splitlines()]


def one(state, **keys):
    return next(found for found in hunted("--state", state) if keys.items() <= found.items())


def rules_for(alert):
    return tuple(rule_of(tomllib.loads(as_toml(entry))["allow"][0]) for entry in narrowest(alert))


def allow_each(batches, scorer):
    """Scores again for each alert, which alone must be gone."""

    def incidents(*rules):
        sensor = Sensor(scorer, Policy(allowlist=rules), live=False)
        return sensor.score_all(batches), sensor.leads.updates()

    alerts, _ = incidents()
    for alert in alerts:
        rules = rules_for(alert)
        left, leads = incidents(*rules)
        assert {(a.id, a.flows) for a in left} == {(a.id, a.flows) for a in alerts if a is not alert}, rules
        assert alert.id not in [lead.id for lead in leads]
        assert [other for other in alerts if covering(rules, other)] == [alert]
    return alerts


def test_each_of_the_samples_alerts_is_silenced_alone(scorer):
    alerts = allow_each(list(read_batches(SAMPLE)), scorer)
    assert {alert.behaviour for alert in alerts} == {"beacon", "flood", "dns_tunnel", "scan", "guessing"}


def test_so_are_proxied_beacons_generated_names_and_uploads(scorer, tmp_path):
    browse(logs := new_logs(), HOST)
    for host in (HOST, OTHER):
        quiet.beacon(logs, host, 60, 0.2, proxy="10.1.0.8")
    quiet.upload(logs, HOST, flows=20)
    browse(logs, "10.1.2.22")
    quiet.generated_names(logs, "10.1.2.22", count=40, start=logs.start + 60)
    alerts = allow_each(list(read_batches(logs.write(tmp_path))), scorer)
    assert sorted(alert.behaviour for alert in alerts) == ["beacon", "beacon", "generated_names", "upload"]
    assert all(rule.names and rule.dst for a in alerts if a.behaviour == "beacon" for rule in rules_for(a))

    # A tunnel through the same resolver joins that incident, and must not be excused with it.
    [rule] = rules_for(next(alert for alert in alerts if alert.behaviour == "generated_names"))
    quiet.dns_tunnel(logs, "10.1.2.22", 100, name="tunnel.example", start=logs.start + 3600)
    batches = list(read_batches(logs.write(tmp_path)))
    mixed, left = (
        next(a for a in Sensor(scorer, policy, live=False).score_all(batches) if a.src == "10.1.2.22")
        for policy in (Policy(), Policy(allowlist=(rule,)))
    )
    assert (left.name, covering([rule], mixed)) == ("tunnel.example", [])
    assert covering(rules_for(mixed), mixed)


def test_so_are_sweeps_and_spread_floods(scorer, tmp_path):
    octets = np.random.default_rng(0).integers(1, 250, (2000, 5))
    rows = [
        row(n, **UNANSWERED, ts=row()["ts"] + n / 500, src=f"23.{a}.{b}.{c}", dst=f"10.7.{d}.{e}")
        for n, (a, b, c, d, e) in enumerate(octets)
    ]
    for start, host in ((100, HOST), (200, OTHER)):
        rows += [
            sent | {"id.resp_h": f"10.2.0.{n + 1}", "uid": f"C{start}x{n}"}
            for n, sent in enumerate(scan(100, start, src=host, port=445))
        ]
    alerts = allow_each([flows_of(rows, tmp_path)], scorer)
    assert sorted(alert.behaviour for alert in alerts) == ["scan", "scan", "spread_flood"]
    assert all(rule.ports for alert in alerts for rule in rules_for(alert))


def test_no_name_widens_an_entry_or_leaves_its_string(scored, tmp_path):
    beacon = next(a for a in all_incidents(History(scored)) if a.behaviour == "beacon" and a.name)
    rng, pieces = random.Random(0), [*'*,."\\\n\r\0\x7f #aAé😀', "[[allow]]", "b.example"]
    names = ["*", "*.example", "a,b.example", "b.example.", "B.example", " b.example"]
    names += ["".join(rng.choices(pieces, k=rng.randint(1, 6))) + "x" for _ in range(100)]
    for peer in (beacon.peers[0], Peer("10.1.0.8", None, 3128, 9)):
        records = flows_of([row(src=beacon.src, dst=peer.dst, port=peer.dst_port)], tmp_path).records.repeat(
            4
        )
        for name in names:
            rules = rules_for(replace(beacon, peers=(replace(peer, name=name),)))
            kinds, seen = [Kind.usual("", beacon.label)], strings([name, "b.example", "a", ""])
            assert allowed(rules, records, np.zeros(4, int), kinds, seen).tolist() == [1, 0, 0, 0], name


def test_one_step_on_a_state(state):
    beacon = one(state, name="cdn.harbor-metrics.example")
    assert "[[allow]]" in cli("allow", beacon["id"][:6], "--state", state, "--dry-run").stdout
    file = state / "allowlist.toml"
    assert not file.exists()
    done = cli("allow", beacon["id"][:6], "--state", state)
    [entry] = tomllib.loads(text := file.read_text())["allow"]
    assert (entry["name"], entry["src"], "dst" in entry) == (beacon["name"], beacon["src"], False)
    assert beacon["id"] in entry["comment"]
    assert text in done.stdout
    assert "allowed already" in cli("allow", beacon["id"], "--state", state, "--days", 400).stderr
    assert file.read_text() == text
    assert beacon["id"] not in [found["id"] for found in hunted("--state", state)]
    assert "entry number 1" in cli("show", beacon["id"], "--state", state).stdout


def test_one_server_of_several_can_be_allowed(tmp_path):
    logs = new_logs()
    false, true = (quiet.beacon(logs, HOST, period, 0.2).name for period in (60, 100))
    arguments = logs.write(tmp_path / "logs"), "--allowlist", tmp_path / "allow.toml"
    [alert] = hunted(arguments[0])
    assert "all 2 of its servers" in cli("allow", alert["id"], *arguments, "--dry-run").stderr
    cli("allow", alert["id"], *arguments, "--to", false)
    assert [peer["name"] for left in hunted(*arguments) for peer in left["peers"]] == [true]


def test_the_users_file_is_kept_as_it_is(state, tmp_path):
    own = '\ufeff# ours\r\n[[allow]]\r\nsrc = "10.9.9.9" # no line end'.encode()
    (file := tmp_path / "real.toml").write_bytes(own)
    file.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(file)
    comment, arguments = 'a "b"\n[[allow]]\\', ("--state", state, "--allowlist", link)
    cli("allow", one(state, label="Scan")["id"], *arguments, "--comment", comment, "--until", "never")
    new = file.read_bytes()
    assert (link.is_symlink(), file.stat().st_mode & 0o777, new[: len(own)]) == (True, 0o640, own)
    assert new.count(b"\n") == new.count(b"\r\n")
    assert tomllib.loads(new.decode("utf-8-sig"))["allow"][1]["comment"] == comment
    for text in ("[[allow]\n", 'allow = [{src = "10.9.9.9"}]\n'):
        save(file, text)
        assert cli("allow", one(state, label="Scan")["id"], *arguments).exit_code == 2
        assert file.read_text() == text


def test_slips_are_refused(state):
    name = one(state, label="Scan")["id"]
    for arguments, words in [
        ((), "give an ID"),
        (("xyz",), "no alert or lead"),
        ((name, "--to", "192.0.2.1"), "not one of its servers"),
        ((name, "--until", "soon"), "neither a date"),
        ((name, "--until", "2001-01-01"), "goes on past"),
        ((name, "--until", "never", "--days", 2), "not both"),
    ]:
        assert words in cli("allow", *arguments, "--state", state).stderr
    assert not (state / "allowlist.toml").exists()


def test_from_logs_it_says_what_else_is_silenced_and_lists_the_hits(tmp_path):
    log = save(tmp_path / "conn.log", tsv(scan() + scan(start=90_000)))
    old = (
        '[[allow]]\nsrc = "10.9.9.9"\n[[allow]]\nport = 9\nuntil = 2020-01-01\ncomment = "'
        + "x" * 200
        + '"\n'
    )
    first, second = hunted(log)
    arguments = log, "--allowlist", save(tmp_path / "allow.toml", old)
    said = cli("allow", first["id"], *arguments).stdout
    assert "1 other incident" in said
    assert second["id"][:7] in said
    assert "allowed already" in cli("allow", first["id"], *arguments).stderr
    _, stale, expired, used = table = cli("allow", "--list", *arguments).stdout.splitlines()
    assert (stale.split()[-2:], "expired" in expired) == (["stale", "10.9.9.9"], True)
    assert used.split()[:4] == ["3", "2", str(first["flows"] + second["flows"]), "2023-11-15"]
    assert max(map(len, table)) <= 100


def test_only_an_allowed_incidents_updates_are_held_back(scored):
    states = [replace(alert, is_new=False) for alert in all_incidents(History(scored))]
    assert without_allowed(rules_for(states[0]), states) == states[1:]


def test_a_running_service_takes_it_up_beside_its_own_allowlist(tmp_path):
    log, out = save(tmp_path / "conn.log", tsv(scan())), tmp_path / "out"
    own = save(tmp_path / "own.toml", '[[allow]]\nsrc = "10.0.0.3"\n')
    with engine(out, "--watch", log, "--allowlist", own, "--checkpoint-seconds", 0.1) as running:
        [alert] = wait_until(lambda: hunted("--state", out), "the alert in the history")
        assert cli("allow", alert["id"], "--state", out).exit_code == 0
        running.wait_for("now has 2 entries")
        told = len((out / "alerts.jsonl").read_text().splitlines())
        with log.open("a") as file:
            file.write(lines([sent for n in (1, 2, 3) for sent in scan(start=n, src=f"10.0.0.{n}")]))
        wait_until(lambda: len(running.scored) == 240, "the scans")
        running.stop()
    assert {json.loads(line)["src"] for line in (out / "alerts.jsonl").read_text().splitlines()[told:]} == {
        "10.0.0.2"
    }
    assert len(alerts_in(out)) == 2
