import subprocess

import numpy as np
import pytest

from nidplug.features import per_flow
from nidplug.flows import DNS
from nidplug_training.data.captures import count_classes
from nidplug_training.simulation import shapes
from nidplug_training.simulation.attacks import ATTACKS
from nidplug_training.simulation.benign import LOOK_ALIKES
from nidplug_training.simulation.corpus import simulate
from nidplug_training.simulation.log import to_table, write_log
from nidplug_training.simulation.office import hosts
from nidplug_training.simulation.scene import Scene
from tests.support.logs import read
from tests.support.packets import ACK, FIN, RST, START, SYN, Pcap
from tests.support.zeek import needs_zeek


@pytest.mark.parametrize("actor", [*ATTACKS, *LOOK_ALIKES], ids=lambda actor: actor.__name__)
def test_each_actor_makes_flows_that_a_log_can_hold(actor, tmp_path):
    for seed in range(3):
        actor(scene := Scene(np.random.default_rng(seed)))
        capture = scene.capture("")
        assert (list(count_classes([capture])) == ["Benign"]) == (actor in LOOK_ALIKES)
        write_log(tmp_path / "conn.log", to_table(capture.records[:500]))
        flows, reading = read(tmp_path / "conn.log")
        assert (len(flows), reading.skipped) == (len(capture.records[:500]), 0)


def test_a_seed_fixes_the_scenes():
    first, again, other = (
        [scene.records["ts"].tolist() for scene in simulate(3, seed)] for seed in (1, 1, 2)
    )
    assert first == again != other


@needs_zeek
def test_the_shapes_are_what_real_zeek_logs_for_the_same_packets(tmp_path):
    pcap, expected = Pcap(), []

    def exchange(shape, *arguments, **options):
        number = len(expected) + 1
        client, server = (f"10.0.0.{number}", 40000), ("192.0.2.1", 53 if DNS in arguments[3:] else 7777)
        expected.append(
            shape(
                shapes.ends(START, hosts(client[0]), client[1], hosts(server[0]), server[1]),
                *arguments,
                **options,
            )
        )
        return client, server

    pcap.tcp(0, *exchange(shapes.unanswered, 44), SYN, options=4)
    client, server = exchange(shapes.unanswered, 60, 3)
    for at in (0, 1, 3):
        pcap.tcp(at, client, server, SYN, options=20)
    client, server = exchange(shapes.refused, 44, 0.01)
    pcap.tcp(0, client, server, SYN, options=4)
    pcap.tcp(0.01, server, client, RST | ACK, ack=1)
    for reset in (True, False):
        client, server = exchange(shapes.half_open, 44, 0.01, reset)
        pcap.tcp(0, client, server, SYN, options=4)
        pcap.tcp(0.01, server, client, SYN | ACK, ack=1, options=4)
        if reset:
            pcap.tcp(0.01, client, server, RST, seq=1)
    pcap.tcp(0, *exchange(shapes.stray, "SH", False), FIN)
    pcap.tcp(0, *exchange(shapes.stray, "OTH", False), ACK)
    pcap.session(
        0, *exchange(shapes.session, 300, 500, 0.047, header=40), [(True, b"?" * 300), (False, b"!" * 500)]
    )
    pcap.udp(0, *exchange(shapes.datagrams, 30, 0, 0), b"?" * 30)
    client, server = exchange(shapes.datagrams, 30, 90, 0.01)
    pcap.udp(0, client, server, b"?" * 30)
    pcap.udp(0.01, server, client, b"!" * 90)
    (client, _), (server, _) = exchange(shapes.icmp, 8, 56, True, 0.01)
    pcap.ip(0, client, server, 1, b"\x08" + bytes(63))
    pcap.ip(0.01, server, client, 1, bytes(64))

    subprocess.run(["zeek", "-C", "-r", pcap.save(tmp_path / "a.pcap")], cwd=tmp_path, check=True)
    logged, simulated = (
        read(tmp_path / "conn.log")[0].records,
        np.concatenate(expected, dtype=expected[0].dtype),
    )
    logged = logged[np.argsort(logged["src"][:, 1])]
    assert (
        logged[["proto", "state", "src_port", "dst_port"]].tolist()
        == simulated[["proto", "state", "src_port", "dst_port"]].tolist()
    )
    features = np.empty((2, len(per_flow.NAMES), len(logged)), np.float32)
    per_flow.describe(logged, features[0])
    per_flow.describe(simulated, features[1])
    np.testing.assert_allclose(features[1], features[0], rtol=1e-3)
