import json

import numpy as np
import pytest

from nidplug.alerts.policy import Policy
from nidplug.base.padded import padded
from nidplug.base.table import Table
from nidplug.events import LOOKUP
from nidplug.flows import NAME_BYTES
from nidplug.names.waiting import MOST_WAITING
from nidplug.sensor import Sensor
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.sinks.files.eve import to_eve
from nidplug.sinks.schemas.attack import TECHNIQUES
from nidplug.sinks.schemas.ecs import to_ecs
from nidplug.sinks.schemas.ocsf import to_ocsf
from nidplug_training.data.sites import read_batches
from nidplug_training.simulation import quiet
from nidplug_training.simulation.quiet import exchanges
from nidplug_training.simulation.quiet.lookalikes import LOOKALIKES
from tests.support.logs import row, tsv
from tests.support.program import cli
from tests.support.quiet import HOST, OTHER, browse, cut_at_random, judged, new_logs

ATTACKS = {
    "a hundred queries": (quiet.dns_tunnel, {"queries": 100}),
    "a query a minute": (quiet.dns_tunnel, {"queries": 120, "gap": 60, "qtype": "A"}),
    "both sides of the resolver": (quiet.dns_tunnel, {"both_sides": True, "encoding": "base32"}),
    "one socket": (quiet.dns_tunnel, {"one_socket": True, "qtype": "NULL", "encoding": "base64"}),
    "random names": (quiet.generated_names, {"count": 40}),
    "names of words": (quiet.generated_names, {"family": "words"}),
    "a quick tunnel": (quiet.dns_tunnel, {"gap": 2}),
    "pings": (quiet.icmp_tunnel, {}),
    "28 MB to port 8080": (quiet.upload, {"port": 8080, "over": "http"}),
    "an upload in parts": (quiet.upload, {"flows": 60, "over": "tls", "name": "drop.rare-box.example"}),
    **{
        f"guessing {service}": (quiet.guessing, {"service": service})
        for service in ("ssh", "ftp", "basic", "form", "ntlm", "kerberos")
    },
    "slow spraying": (quiet.spraying, {"accounts": 15, "gap": 600}),
    "spraying many": (quiet.spraying, {"accounts": 60, "gap": 1}),
    "a web scan": (quiet.web_scan, {}),
}


@pytest.mark.parametrize("kind", ATTACKS)
def test_each_attack_is_one_alert_about_its_host(kind, scorer, tmp_path):
    browse(logs := new_logs(), HOST)
    actor, chosen = ATTACKS[kind]
    truth = actor(logs, HOST, start=logs.start + 60, **chosen)
    [alert] = [alert for alert in judged(logs, scorer, tmp_path)[0] if alert.model != scorer.model.name]
    assert (alert.label, alert.behaviour, alert.src) == (truth.label, truth.behaviour, HOST)
    assert alert.dst in truth.destinations
    assert set(alert.uids) & truth.uids
    assert alert.technique in TECHNIQUES
    assert alert.flows <= chosen.get("queries", 300)


def test_no_look_alike_raises_an_alert(scorer, tmp_path):
    logs = new_logs(hours=8)
    for number, actor in enumerate(LOOKALIKES):
        actor(logs, f"10.1.3.{number + 1}")
    assert [alert.message for alert in judged(logs, scorer, tmp_path)[0]] == []


@pytest.mark.parametrize(("only", "count"), [(None, 0), (("conn", "ssl"), 1)])
def test_a_listed_name_excuses_quick_calls_only_if_it_was_looked_up(only, count, scorer, tmp_path):
    logs = new_logs()
    quiet.beacon(logs, HOST, 3, 0.02, name="testing.com", server="45.9.8.7", count=200, size_jitter=0)
    assert len(judged(logs, scorer, tmp_path, only=only)[0]) == count


def test_an_upload_is_judged_by_what_is_usual_for_its_host(scorer, tmp_path):
    logs = new_logs()
    for number, megabytes in enumerate((12, 20)):
        quiet.upload(logs, HOST, megabytes, over="tls", start=logs.start + 600 * number)
    quiet.upload(logs, OTHER, 20, over="tls")
    alerts, leads = judged(logs, scorer, tmp_path)
    assert ([alert.src for alert in alerts], {lead.src for lead in leads}) == ([OTHER], {HOST})


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    logs = new_logs(seed=3)
    for host in (HOST, OTHER):
        browse(logs, host)
        quiet.beacon(logs, host, 40, 0.2)
    quiet.beacon(logs, HOST, 8, 0.1, over="tcp", count=400)
    quiet.dns_tunnel(logs, OTHER, 200, 30, name="tunnel.example", start=logs.start + 100)
    quiet.guessing(logs, OTHER)
    quiet.upload(logs, HOST, flows=20)
    return logs.write(tmp_path_factory.mktemp("busy"))


def test_no_cut_of_the_stream_and_no_restart_changes_an_alert_or_a_lead(busy, scorer, tmp_path):
    whole = Sensor(scorer, Policy(), live=False)
    expected = [alert.to_json() for alert in whole.score_all(read_batches(busy)) + whole.leads.updates()]
    batches = list(cut_at_random(read_batches(busy), np.random.default_rng(0), 30))
    for half in (batches[: len(batches) // 2], batches[len(batches) // 2 :]):
        sensor, checkpoint = Sensor(scorer, Policy(), live=False), Checkpoint(tmp_path)
        checkpoint.keep("sensor", sensor.parts)
        sensor.detector.run(half)
        checkpoint.save({})
    assert len(expected) >= 4
    assert [alert.to_json() for alert in sensor.score_all([]) + sensor.leads.updates()] == expected


def test_a_flood_of_random_names_stays_within_the_tables_and_hides_no_tunnel(scorer, tmp_path):
    logs, rng = new_logs(), np.random.default_rng(0)
    quiet.dns_tunnel(logs, HOST, 70, 60, name="tunnel.example", start=logs.start)
    batches = list(read_batches(logs.write(tmp_path)))
    [lookups] = [batch for batch in batches if batch.events is not None]
    sensor, most_waiting = Sensor(scorer, Policy(), live=False), 0
    for at in range(len(lookups.events)):
        # The same host asks for 5,000 new domains between any two of the tunnel's queries.
        flood = lookups.events[at : at + 1].repeat(5001)
        flood["name"][1:] = padded(["a" * 40 + "." + "b" * 12 + ".net"], NAME_BYTES)
        flood["name"][1:, 41:53] = rng.integers(ord("a"), ord("z"), (5000, 12))
        flood["whole_name"][1:], flood["kind"] = rng.integers(1, 1 << 62, 5000), LOOKUP
        sensor.detector.run([lookups.of_events(flood)])
        most_waiting = max(
            most_waiting, sensor.parts()["waiting events"].snapshot().notes["events"] * (at % 30 == 29)
        )
    assert [(alert.behaviour, alert.name) for alert in sensor.score_all([])] == [
        ("dns_tunnel", "tunnel.example")
    ]
    assert 0 < most_waiting <= MOST_WAITING
    assert sum(part.used.nbytes for part in sensor.parts().values() if isinstance(part, Table)) < 1e6


def flows_named(logs, folder, scorer):
    named, sensor = {}, Sensor(scorer, Policy())

    def note(step):
        for uid, own in zip(step.distinct.uids.to_pylist(), step.distinct.named, strict=True):
            named[uid] = own["name"].tobytes().rstrip(b"\0").decode()

    sensor.score_all(read_batches(logs.write(folder)), note)
    return named


def test_a_flow_is_named_by_its_own_connection_and_else_by_its_hosts_lookup(scorer, tmp_path):
    logs, server, expected = new_logs(), "198.51.100.7", {}

    def call(seconds, host, sni, name):
        exchanges.tls(logs, ends := logs.ends(logs.start + seconds, host, server, 443), sni, 500, 500, 0.1)
        expected[ends["uid"]] = name

    call(10, HOST, None, "")
    exchanges.resolve(logs, logs.start + 100, HOST, "first.example", server)
    exchanges.resolve(logs, logs.start + 100, OTHER, "elsewhere.example", "198.51.100.8")
    call(110, HOST, None, "first.example")
    call(120, HOST, "asked.example", "asked.example")
    call(130, OTHER, None, "")  # its lookups are seen, and none gave this address
    call(140, "10.1.2.99", None, "first.example")  # its lookups are not
    exchanges.resolve(logs, logs.start + 1000, HOST, "second.example", server)
    call(1010, HOST, None, "second.example")
    named = flows_named(logs, tmp_path, scorer)
    assert {uid: named[uid] for uid in expected} == expected


def test_the_allowlist_and_label_rules_take_names_with_wildcards(tmp_path):
    logs = new_logs()
    quiet.beacon(logs, HOST, 60, 0.2, name="a.b.vendor.example", count=70)
    quiet.beacon(logs, OTHER, 60, 0.2, name="notvendor.example", count=50)
    folder = logs.write(tmp_path / "logs")
    (tmp_path / "allow.toml").write_text('[[allow]]\nname = "*.Vendor.example."\n')
    assert cli("score", folder, "--allowlist", tmp_path / "allow.toml", "--out", tmp_path).exit_code == 0
    assert [json.loads(line)["src"] for line in (tmp_path / "alerts.jsonl").open()] == [OTHER]
    (tmp_path / "rules.toml").write_text(
        '[[rule]]\nname = ["*.vendor.example"]\nlabel = "Command_And_Control"\n'
    )
    assert cli("label", folder, "--rules", tmp_path / "rules.toml").stdout.count("Command_And_Control") == 70
    (tmp_path / "allow.toml").write_text('[[allow]]\nname = "https://vendor.example/"\n')
    assert "is not a name" in cli("score", folder, "--allowlist", tmp_path / "allow.toml").stderr


def test_names_reach_each_schema_in_its_own_fields(scorer, tmp_path):
    logs = new_logs()
    quiet.beacon(logs, HOST, 60, 0.2, name="c2.example", start=logs.start)
    quiet.dns_tunnel(logs, OTHER, name="tunnel.example", start=logs.start + 60)
    (called, asked), _ = judged(logs, scorer, tmp_path)
    assert to_eve(called)["tls"] == {"sni": "c2.example"}
    assert to_eve(asked)["dns"]["query"][0]["rrname"] == "tunnel.example"
    assert to_ecs(called)["destination"]["domain"] == "c2.example"
    assert to_ecs(asked)["dns"]["question"]["registered_domain"] == "tunnel.example"
    technique = to_ecs(asked)["threat"]["technique"]
    assert (technique["id"], technique["subtechnique"]["id"]) == (["T1071"], ["T1071.004"])
    assert to_ocsf(asked)["evidences"][0]["query"] == {"hostname": "tunnel.example"}
    assert to_ocsf(called)["finding_info"]["attacks"][0]["sub_technique"]["uid"] == "T1071.001"


def test_a_host_on_a_public_address_is_judged_before_its_first_flow_ends(scorer, tmp_path):
    logs = new_logs()
    logs.local_flag = lambda address: address.startswith("192.0.2.")
    logs.resolver = lambda _: "192.0.2.53"
    quiet.dns_tunnel(logs, "192.0.2.20", one_socket=True)
    assert [alert.behaviour for alert in judged(logs, scorer, tmp_path)[0]] == ["dns_tunnel"]


def test_json_logs_with_the_fewest_columns_are_enough(tmp_path):
    rng = np.random.default_rng(0)
    ends = {name: value for name, value in row(port=53).items() if name.startswith("id.")}
    lookups = [
        ends
        | {"ts": row(n)["ts"], "uid": f"D{n}", "query": f"{rng.bytes(8).hex()}.biz", "rcode_name": "NXDOMAIN"}
        for n in range(40)
    ]
    (tmp_path / "dns.log").write_text("".join(json.dumps(lookup) + "\n" for lookup in lookups))
    (tmp_path / "conn.log").write_text(tsv([row()]))
    assert "don't exist" in cli("score", tmp_path).stdout


@pytest.mark.parametrize("servers", [1, 4])
def test_a_hosts_other_servers_are_not_blamed_for_its_beacon(scorer, tmp_path, servers):
    logs = new_logs(8)
    truth = quiet.beacon(logs, HOST, 45, 0.2, naming="none", servers=servers, rotation="random")
    for server in [logs.outside() for _ in range(20)]:
        for time in logs.rng.uniform(logs.start, logs.end, 4):
            exchanges.tls(logs, logs.ends(time, HOST, server, 443), None, logs.between(80, 1200), 900, 0.3)
    [alert], _ = judged(logs, scorer, tmp_path)
    assert {peer.dst for peer in alert.peers} == set(truth.destinations)
