"""Which findings make which incidents."""

from ipaddress import ip_address

import communityid
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidplug.alerts.community_id import community_id
from nidplug.errors import InputError
from tests.support.findings import CONTROL
from tests.support.logs import row, scan


def test_a_few_stray_flows_are_no_alert(raised):
    assert raised(scan(4), "Scan") == []
    assert [alert.flows for alert in raised(scan(5), "Scan")] == [5]


def test_an_incident_ends_after_a_quiet_hour(raised):
    assert [alert.flows for alert in raised(scan(10) + scan(10, 3000) + scan(7, 7000), "Scan")] == [20, 7]


def test_the_internets_noise_rolls_up_by_target_and_a_sweep_by_sweeper(raised):
    noise = [item for n in range(30) for item in scan(6, src=f"203.0.113.{n}", dst="10.0.0.9")]
    assert [(a.src, a.dst, a.severity, a.flows) for a in raised(noise, "Scan")] == [
        (None, "10.0.0.9", "low", 180)
    ]
    on_a_public_server = [item | {"id.resp_h": "198.51.100.9"} for item in noise]
    assert len(raised(on_a_public_server, "Scan")) == 1
    sweep = [row(n, src="203.0.113.1", dst=f"10.0.0.{n}") for n in range(100)]
    assert [(a.src, a.dst, a.dst_port) for a in raised(sweep, "Scan")] == [("203.0.113.1", None, 443)]


def test_a_victim_that_attacks_in_turn_is_another_subject_for_zeeks_suppression(raised):
    rows = scan(src="203.0.113.1", dst="10.0.0.9") + scan(start=9, src="10.0.0.9")
    assert [alert.subject for alert in raised(rows, "Scan")] == ["against 10.0.0.9", "from 10.0.0.9"]


def test_inside_and_outside(raised):
    upload = [row(dst="10.0.0.9")]
    assert raised(upload, "Exfiltration") == []
    assert len(raised(upload, "Exfiltration", local_nets="10.0.0.0/30")) == 1
    assert len(raised([row(dst="10.0.0.9", local_orig=True, local_resp=False)], "Exfiltration")) == 1
    polls = [row(n, src=f"10.0.1.{n % 4}", dst="10.0.0.9") for n in range(40)]
    assert [(a.src, a.dst, a.severity) for a in raised(polls, CONTROL)] == [(None, "10.0.0.9", "low")]


def test_a_conversation_keeps_its_class_through_a_few_other_verdicts(raised):
    labels = [CONTROL] * 50 + ["Brute_Force"] * 10 + [CONTROL] * 20
    assert [(a.label, a.flows) for a in raised([row(n) for n in range(80)], labels)] == [(CONTROL, 80)]


@pytest.mark.parametrize(
    ("entry", "silenced"),
    [
        ('src = "10.0.0.0/24"', True),
        ('src = "10.0.1.0/24"', False),
        ('host = ["::1", "192.0.2.1"]\nport = "1-1000"\nproto = "TCP"', True),
        ('dst = "192.0.2.1"\nport = 22', False),
        ('label = "Nidplug::Scan"', True),
        ('src = "10.0.0.1"\nlabel = "flood"', False),
        ('src = "10.0.0.1"\nuntil = 2023-11-14', True),
        ('src = "10.0.0.1"\nuntil = "2023-11-14 22:00:00"', False),
    ],
)
def test_the_allowlist(raised, entry, silenced):
    assert len(raised(scan(), "Scan", allow=f"[[allow]]\n{entry}")) == (not silenced)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[allow]]\nscr = "10.0.0.1"', "did you mean src"),
        ("[[allow]]\nuntil = 2030-01-01", "silence every alert"),
        ("[[allow]]\nsrc = []", "every flow"),
        ('[[allow]]\nsrc = "10.0.0.1"\n[[allow]]\nport = 99999', "number 2"),
        ('[[allow]]\nlabel = "Scna"', "did you mean Scan"),
        ('[allow]\nsrc = "10.0.0.1"', r"\[\[allow\]\]"),
    ],
)
def test_a_mistaken_allowlist_is_refused(raised, text, words):
    with pytest.raises(InputError, match=words):
        raised(scan(), "Scan", allow=text)


@given(st.sampled_from([4, 6]).flatmap(lambda v: st.tuples(*[st.ip_addresses(v=v)] * 2)), st.data())
def test_community_ids_are_the_reference_librarys(hosts, data):
    proto = data.draw(st.sampled_from([6, 17, 47, 1 if hosts[0].version == 4 else 58]))
    icmp = {1: [(8, 0), (0, 8), (3, 3)], 58: [(128, 129), (129, 128), (1, 4)]}.get(proto)
    ports = data.draw(st.sampled_from(icmp) if icmp else st.tuples(*[st.integers(0, 65535)] * 2))
    reference = communityid.FlowTuple(proto, *map(str, hosts), *(() if proto == 47 else ports))
    found = community_id(ip_address(hosts[0]), ports[0], ip_address(hosts[1]), ports[1], proto)
    assert found == communityid.CommunityID().calc(reference)
