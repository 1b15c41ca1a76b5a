"""Ordinary traffic that looks like an attack, and sensors that distort, through the whole sensor."""

import numpy as np
import pytest

from nidplug.alerts.policy import Policy
from nidplug.sensor import Sensor
from tests.support.logs import FIELDS, UNANSWERED, beacon, flows_of, row, scan

SERVER = "10.0.0.120"


def calls(count, gap, tag="C", start=0.0, **changes):
    """A change may be a function of the call's number."""
    return [
        row(
            start + n * gap + n * 7 % 10 / 1000,
            **{"uid": f"{tag}{n}", "src_port": 33000 + n * 13 % 20000}
            | {key: value(n) if callable(value) else value for key, value in changes.items()},
        )
        for n in range(count)
    ]


def talk(sent, received, service=None, duration=0.2, proto="tcp"):
    header, least = (52, 5) if proto == "tcp" else (28, 1)
    up, down = least + sent // 1400, (least + received // 1400) * (proto == "tcp" or received > 0)
    return {
        "orig_bytes": sent,
        "resp_bytes": received,
        "service": service,
        "duration": duration,
        "proto": proto,
    } | {
        "orig_pkts": up,
        "resp_pkts": down,
        "orig_ip_bytes": sent + header * up,
        "resp_ip_bytes": received + header * down,
        "conn_state": "SF" if down else "S0",
        "history": "ShADadFf" if proto == "tcp" else "Dd" if down else "D",
    }


def uneven(rows, seed=0):
    rng = np.random.default_rng(seed)
    times = FIELDS["ts"] + np.sort(rng.uniform(0, rows[-1]["ts"] - FIELDS["ts"], len(rows)))
    return [
        one | {"ts": time} | talk(int(rng.uniform(2e3, 3e4)), 900)
        for one, time in zip(rows, times, strict=True)
    ]


def peers():
    rng = np.random.default_rng(0)
    ports = np.where(rng.random(200) < 0.3, 6881, rng.integers(10_000, 60_000, 200))
    rows = calls(200, 0.4, dst=lambda n: f"198.51.100.{n + 1}", port=lambda n: int(ports[n]), src_port=51413)
    return [one | talk(104, 280 * (n % 3 == 0), proto="udp") for n, one in enumerate(rows)]


EMPTY = talk(0, 0, duration=5e-4) | {"conn_state": "RSTO", "history": "ShR", "orig_pkts": 2, "resp_pkts": 1}
ORDINARY = {
    "a load balancer's checks": calls(120, 2, dst=SERVER, port=3306, **EMPTY),
    "liveness probes": calls(
        300, 2, dst=lambda n: f"10.0.0.{121 + n % 5}", port=lambda n: 8080 + n % 5, **talk(110, 137, "http")
    ),
    "polling twenty controllers": calls(
        600, 0.1, dst=lambda n: f"10.0.1.{1 + n % 20}", port=502, **talk(12, 29)
    ),
    "a service that is down": calls(200, 5, dst=SERVER, port=7447, **UNANSWERED),
    "unanswered retries to a login": calls(200, 1, dst=SERVER, port=22, **UNANSWERED),
    "a few FTP logins": calls(9, 3, dst=SERVER, port=21, **talk(60, 200, "ftp")),
    "a job that logs in on a timer": calls(100, 20, dst=SERVER, port=22, **talk(1250, 1900, "ssh", 2)),
    "time sync on port 37": calls(60, 60, port=37, **talk(0, 4)),
    "four TLS connections": calls(4, 2),
    "a quick HTTP poll": calls(60, 10, port=80, **talk(87, 148, "http")),
    "a device's cloud service": uneven(calls(20, 150, dst=lambda n: f"198.51.100.{1 + n % 2}", port=11095)),
    "file sharing": peers(),
    "a mesh VPN": calls(
        54,
        0.003,
        dst=lambda n: f"10.0.0.{100 + n}",
        port=41641,
        src_port=41641,
        **talk(372, 0, duration=10, proto="udp") | {"orig_pkts": 3, "orig_ip_bytes": 456},
    ),
    "neighbour discovery": calls(
        120,
        1,
        src="fe80::1",
        dst=lambda n: f"ff02::1:ff00:{n + 1:x}",
        src_port=135,
        port=136,
        **talk(24, 0, proto="icmp"),
    ),
    "a one-way stream": calls(
        1,
        1,
        port=5004,
        **talk(0, 0, duration=600, proto="udp")
        | {"orig_pkts": 600_000, "orig_bytes": 8e8, "orig_ip_bytes": 8.2e8},
        dst=SERVER,
    ),
    "a large site's collector": calls(
        6000,
        0.004,
        src=lambda n: f"10.1.{n % 1500 // 250}.{n % 250 + 1}",
        dst=SERVER,
        port=7514,
        **talk(200, 0, proto="udp"),
    ),
    "a busy multicast group": calls(
        3000,
        0.002,
        src=lambda n: f"10.1.{n // 250}.{n % 250 + 1}",
        dst="239.1.2.3",
        port=7400,
        **talk(200, 0, proto="udp"),
    ),
    "a speed test": calls(4, 0.3, "D", port=8080, **talk(9000, 40_000_000, "ssl", 14))
    + calls(4, 0.3, "U", 15, port=8080, src_port=lambda n: 60000 + n, **talk(25_000_000, 9000, "ssl", 15)),
    "active FTP's data": calls(
        3, 30, src_port=20, port=lambda n: 50000 + n, **talk(90_000_000, 0, duration=20)
    ),
}


def judged(rows, scorer, folder):
    sensor, verdicts = Sensor(scorer, Policy(), live=False), []
    alerts = sensor.score_all([flows_of(rows, folder)], lambda step: verdicts.append(step.verdicts))
    return alerts, sensor, np.concatenate([part.classes for part in verdicts])


@pytest.mark.parametrize("kind", ORDINARY)
def test_what_only_looks_like_an_attack_raises_no_alert(kind, scorer, tmp_path):
    alerts, sensor, _ = judged(ORDINARY[kind], scorer, tmp_path)
    assert [alert.message for alert in alerts] == []
    assert all(lead.score < 0.5 and lead.severity == "low" for lead in sensor.leads.updates())


def test_a_flow_without_its_evidence_is_a_lead_and_is_not_flagged(scorer, tmp_path):
    _, sensor, classes = judged(beacon(80, dst=SERVER, period=5), scorer, tmp_path)
    assert (classes.any(), sensor.counts.cleared > 60) == (False, True)
    assert [lead.dst for lead in sensor.leads.updates()] == [SERVER]


def test_a_sweep_too_small_for_an_alert_is_a_lead(scorer, tmp_path):
    rows = calls(16, 0.01, dst=lambda n: f"10.0.5.{n + 1}", port=445, **UNANSWERED)
    alerts, sensor, _ = judged(rows, scorer, tmp_path)
    assert (alerts, [lead.label for lead in sensor.leads.updates()]) == ([], ["Scan"])


def test_a_doubtful_conversation_does_not_hide_behind_its_hosts_alert(scorer, tmp_path):
    rows = beacon(30) + beacon(200, period=4.5, tag="T", dst="198.51.100.37", port=37)
    [alert], _, _ = judged(sorted(rows, key=lambda one: one["ts"]), scorer, tmp_path)
    assert [peer.dst for peer in alert.peers] == ["203.0.113.9"]


def test_critical_takes_two_kinds_of_evidence_and_scores_rank_alerts(scorer, tmp_path):
    upload = calls(1, 1, start=9000, src="10.0.0.26", dst="198.51.100.9", **talk(300_000_000, 900, "ssl", 60))
    [brief], [long], (_, both) = (
        judged(rows, scorer, tmp_path)[0] for rows in (beacon(14), beacon(280), beacon(280) + upload)
    )
    assert [alert.severity for alert in (brief, long, both)] == ["high", "high", "critical"]
    assert 0.5 < brief.score < long.score - 0.05
    assert (
        both.evidence["grounds"],
        "the host also has an alert for Command And Control" in both.reasons,
    ) == (2, True)


def spread(count, gap, **changes):
    rng = np.random.default_rng(0)
    octets = rng.integers(1, 250, (count, 5))
    random = {
        "src": lambda n: "23.{}.{}.{}".format(*octets[n, :3]),
        "dst": lambda n: "10.7.{}.{}".format(*octets[n, 3:]),
    }
    return calls(count, gap, **UNANSWERED | random | changes)


def test_a_flood_over_a_whole_network_is_one_alert_about_it(scorer, tmp_path):
    [alert], _, _ = judged(spread(4000, 0.002), scorer, tmp_path)
    assert (alert.label, alert.subject, alert.src, alert.dst) == ("Flood", "against 10.7.0.0/16", None, None)
    assert "spread over 10.7.0.0/16" in alert.reasons
    assert alert.flows > 3600


def syns(count, packets):
    """From one port, as a sensor cuts them: a lone SYN, and at once a flow of the rest."""
    ends = {"src_port": 40000, "dst": "45.9.8.7", "port": 80}
    many = {"orig_pkts": packets, "orig_ip_bytes": 40 * packets, "duration": 4.9, "orig_bytes": 0}
    lone = calls(count, 5, "L", **UNANSWERED | ends)
    rest = calls(count, 5, start=0.001, **UNANSWERED | ends | many)
    return [one for pair in zip(lone, rest, strict=True) for one in pair]


def test_a_syn_flood_from_one_port_is_an_alert_once_it_is_more_than_one_flow(scorer, tmp_path):
    [alert], _, _ = judged(syns(4, 5000), scorer, tmp_path)
    assert (alert.label, alert.dst, alert.evidence["syns_a_flow"]) == ("Flood", "45.9.8.7", 5000)
    assert judged(syns(1, 5000), scorer, tmp_path)[0] == judged(syns(4, 6), scorer, tmp_path)[0] == []
    unbroken = [syns(1, 60_000)[1] | {"duration": 60}]
    assert [alert.label for alert in judged(unbroken, scorer, tmp_path)[0]] == ["Flood"]


def test_one_unanswered_stream_is_a_lead_that_says_so(scorer, tmp_path):
    rows = calls(1, 1, dst="45.9.8.7", port=5376, **talk(60_000_000, 0, duration=600, proto="udp"))
    alerts, sensor, _ = judged(rows, scorer, tmp_path)
    [lead] = [one for one in sensor.leads.updates() if one.behaviour == "upload"]
    assert (alerts, lead.doubt) == ([], "it has had one flow, and nothing came back")


def test_each_of_many_hosts_that_scan_one_target_is_an_alert(scorer, tmp_path):
    refused = UNANSWERED | {"conn_state": "REJ", "history": "Sr", "resp_pkts": 1, "resp_ip_bytes": 40}
    ends = {"src": lambda n: f"10.9.0.{n // 100 + 1}", "dst": SERVER, "port": lambda n: n % 100 + 1}
    alerts, _, _ = judged(calls(9000, 0.01, **refused | ends | {"duration": 1e-5}), scorer, tmp_path)
    assert [alert.label for alert in alerts] == ["Scan"] * 90


def test_the_internets_noise_on_a_large_network_is_no_flood(scorer, tmp_path):
    assert judged(spread(4000, 0.005, port=lambda n: 1 + n * 7919 % 65000), scorer, tmp_path)[0] == []


@pytest.mark.parametrize(("copies", "apart"), [(2, 0), (10, 0), (2, 0.002)])
def test_rows_logged_again_give_the_single_rows_alerts_and_verdicts(copies, apart, scorer, tmp_path):
    single = beacon(40, period=3, port=443, service="ssl") + beacon(14, 200) + scan(30, 700)
    single += calls(2, 900, start=800, dst=SERVER, port=22, **talk(3100, 3900, "ssh", 4))
    again = [
        one | {"uid": f"{one['uid']}x{n}", "ts": one["ts"] + n * apart}
        for one in single
        for n in range(copies)
    ]
    (expected, _, verdicts), (alerts, sensor, spread_verdicts) = (
        judged(rows, scorer, tmp_path) for rows in (single, again)
    )
    assert [alert.message for alert in alerts] == [alert.message for alert in expected] != []
    assert spread_verdicts.tolist() == verdicts.repeat(copies).tolist()
    assert list(sensor.counts.distortions) == ["copies"]


REPLY = {"orig_pkts": 0, "orig_ip_bytes": 0, "orig_bytes": 0, "resp_pkts": 1}
DISTORTED = {
    "packets": calls(
        300,
        0.002,
        src_port=50123,
        **UNANSWERED | REPLY | {"resp_ip_bytes": 1420, "conn_state": "OTH", "history": "^d"},
    ),
    "replies": calls(
        250, 0.3, port=53, **talk(0, 150, "dns", proto="udp") | REPLY | {"conn_state": "SHR", "history": "^d"}
    ),
    "requests": [
        one | {"resp_pkts": 0, "resp_ip_bytes": 0, "resp_bytes": 0, "conn_state": "SH", "history": "SADF"}
        for one in uneven(calls(60, 2, dst=lambda n: f"198.51.100.{1 + n % 8}", port=8080))
    ],
}


@pytest.mark.parametrize("kind", DISTORTED)
def test_a_sensor_that_distorts_invents_no_alert_and_is_named(kind, scorer, tmp_path):
    alerts, sensor, _ = judged(DISTORTED[kind], scorer, tmp_path)
    assert (alerts, list(sensor.counts.distortions)) == (
        [],
        ["packets" if kind == "packets" else "one_sided"],
    )
