"""Hand-made alerts as notices in real Zeek."""

from contextlib import closing
from dataclasses import replace

from nidplug.alerts.alert import Alert, Peer, Sample
from nidplug.link import protocol
from nidplug.link.bus import Bus
from nidplug.link.endpoints import PrivateSockets
from tests.support.recording import play_engine
from tests.support.zeek import finish, needs_zeek, notices, start_reading, start_zeek

pytestmark = needs_zeek

HOST, FIRST, SECOND = "10.0.0.5", "203.0.113.9", "2001:db8::7"
OPENED = Alert(
    id="a1",
    first_ts=1.7e9,
    last_ts=1.7e9 + 60,
    label="Command_And_Control",
    score=0.9,
    severity="high",
    src=HOST,
    dst=FIRST,
    dst_port=443,
    proto="tcp",
    flows=9,
    uids=("Cfirst",),
    community_id="",
    reasons=("it beacons",),
    technique=None,
    model="test",
    sample=Sample("Cfirst", HOST, 50000, FIRST, 443, "tcp"),
    subject=f"from {HOST}",
    is_new=True,
)


def with_new_server(dst, port):
    return replace(OPENED, is_new=False, new_peers=(Peer(dst, None, port, 5),))


def other_incident(name, **changes):
    return replace(OPENED, id=name, subject=name, **changes)


ALERTS = [
    OPENED,
    replace(OPENED, is_new=False, is_milestone=True, dst=SECOND),  # no notice
    with_new_server(SECOND, 8443),
    with_new_server(SECOND, 8443),  # suppressed
    with_new_server(FIRST, 4444),
    with_new_server("198.51.100.1", None),
    other_incident("led by another", dst=SECOND, dst_port=53, proto="udp"),
    replace(OPENED, id="same host", behaviour="dns_tunnel", name="odd\tname.example", dst_port=5353),
    other_incident("many hosts", dst=None, dst_port=22),
]
TARGETS = [
    (FIRST, "443"),
    (SECOND, "8443"),
    (FIRST, "4444"),
    ("198.51.100.1", "-"),
    (SECOND, "53"),
    (FIRST, "5353"),
    ("-", "22"),
]


def first_batch_only(batch):
    return ALERTS if batch.number == 1 else []


def assert_raised(folder):
    rows = notices(folder)
    assert [(row["dst"], row["p"]) for row in rows] == TARGETS
    first_flows = {(row["uid"], row["src"], row["id.resp_h"], row["id.resp_p"]) for row in rows}
    assert first_flows == {("Cfirst", HOST, FIRST, "443")}
    assert f"now also to [{SECOND}]:8443" in rows[1]["msg"]


def offline_bus(sockets):
    return closing(Bus(PrivateSockets(5557, sockets, offline=True), protocol.FLOWS_TOPIC))


def test_each_new_server_is_a_notice_offline(pcap, sockets, tmp_path):
    zeek = start_reading(pcap, tmp_path, sockets)
    with offline_bus(sockets) as bus:
        play_engine(bus, lambda: zeek.poll() is not None, first_batch_only)
    finish(zeek)
    assert_raised(tmp_path)


def test_each_new_server_is_a_notice_live(lab, sockets, tmp_path):
    start_zeek(lab, tmp_path, prefix=["env", f"NIDPLUG_SOCKET_DIR={sockets}"])
    lab.scan(1)
    with closing(Bus(PrivateSockets(5555, sockets), protocol.FLOWS_TOPIC)) as bus:
        play_engine(
            bus, lambda: ("-", "22") in [(n["dst"], n["p"]) for n in notices(tmp_path)], first_batch_only
        )
    assert_raised(tmp_path)


def test_what_a_checkpoint_of_0_1_0_kept_is_still_raised(pcap, sockets, tmp_path):
    kept = [
        7,
        "a1",
        "Nidplug::Scan",
        "Scan",
        f"from {HOST}",
        "a scan",
        "1700000000.000000",
        5,
        HOST,
        FIRST,
        True,
    ]
    kept += ["Cfirst", HOST, "50000/tcp", FIRST, "22/tcp"]
    gone = protocol.Session("gone", False, taken=7, unconfirmed=[kept])
    zeek = start_reading(pcap, tmp_path, sockets)
    with offline_bus(sockets) as bus:
        play_engine(bus, lambda: zeek.poll() is not None, gone=gone)
    finish(zeek)
    assert [(row["src"], row["dst"], row["p"]) for row in notices(tmp_path)] == [(HOST, FIRST, "22")]
