"""The engine's side of the link, against frames that real Zeek sent."""

from contextlib import contextmanager
from dataclasses import astuple, replace

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from nidplug.errors import LinkError
from nidplug.link import broker
from nidplug.link.endpoints import Endpoints, zeekctl_endpoints
from nidplug.link.protocol import Batch, parse
from nidplug.sources.reading import Reading
from tests.support.logs import save
from tests.support.packets import SCANNER
from tests.support.program import alerts_in, endpoints, engine, free_ports, wait_until
from tests.support.recording import recorded

BATCHES = list(map(Batch.decode, recorded()))


class Proxy:
    """Stands where Zeek's proxy does."""

    def __init__(self, context, port):
        self.out, self.back = context.socket(zmq.XPUB), context.socket(zmq.SUB)
        self.out.rcvtimeo = self.back.rcvtimeo = 60_000
        self.out.bind(f"tcp://127.0.0.1:{port}")
        self.back.bind(f"tcp://127.0.0.1:{port + 1}")
        self.back.subscribe("nidplug.")

    def meet(self):
        self.topic = self.out.recv()[1:]
        assert self.back.recv_multipart()[0] == b"nidplug.heartbeat"

    def send(self, frames):
        """Returns the engine's answer."""
        self.out.send_multipart([self.topic, *frames[1:]])
        while not (answer := self.back.recv_multipart())[0].startswith(b"nidplug.answers."):
            pass
        return answer[3]

    def send_batch(self, batch, **changes):
        return self.send(
            [
                b"",
                b"zeek",
                broker.FORMAT,
                broker.encode_event("Nidplug::batch", *astuple(replace(batch, **changes))),
            ]
        )


@contextmanager
def linked(folder, *arguments):
    context, port = zmq.Context(), free_ports()
    try:
        proxy = Proxy(context, port)
        with engine(folder, *endpoints(port), "--offline-port", 0, *arguments) as running:
            proxy.meet()
            yield proxy, running
    finally:
        context.destroy(0)


def plain_answer(number):
    return broker.encode_event("Nidplug::answer", number, [])


def test_our_encoding_is_zeeks():
    for frames, batch in zip(recorded(), BATCHES, strict=True):
        assert broker.encode_event("Nidplug::batch", *astuple(batch)) == frames[3]


@given(st.integers(0, 400), st.binary(max_size=8), st.booleans())
def test_a_damaged_payload_is_decoded_or_refused(at, junk, cut):
    *envelope, payload = recorded()[0]
    try:
        batch = Batch.decode([*envelope, payload[:at] + junk + payload[at + 1 :] * (not cut)])
    except broker.MalformedEvent:
        return
    assert not cut
    assert (type(batch.number), type(batch.rows)) == (int, bytes)


def test_recorded_frames_raise_the_scan(tmp_path):
    with linked(tmp_path) as (proxy, running):
        answers = list(map(proxy.send, recorded()))
        running.stop()
    [alert] = alerts_in(tmp_path)
    assert (alert["label"], alert["src"], len(running.scored)) == ("Scan", SCANNER, 102)
    assert all(word.encode() in answers[0] for word in ("Nidplug::Scan", SCANNER, alert["id"], "40000/tcp"))


def test_repeats_gaps_and_junk(tmp_path):
    first, second, third = (replace(batch, answered=0, oldest=1) for batch in BATCHES)
    with linked(tmp_path) as (proxy, running):
        with_alert = proxy.send_batch(first)
        assert proxy.send_batch(first) == with_alert  # the answer may have been lost
        assert proxy.send_batch(third, answered=1) == plain_answer(1)  # the second was
        for junk in ([b""], [b"zeek", broker.FORMAT, b"\x0e\xff"], [b"zeek", b"broker-json-v1", b"{}"]):
            proxy.out.send_multipart([proxy.topic, *junk])
        assert proxy.send_batch(second) == plain_answer(2)
        assert proxy.send_batch(third) == plain_answer(3)
        assert proxy.send_batch(third, number=9, oldest=9, dropped=77, columns=b"x") == plain_answer(9)
        running.wait_for("dropped 77 flows")  # the log is written by a thread of its own
    assert len(running.scored) == len(set(running.scored)) == 102
    assert running.said.count("dropped a message") == 3


def test_the_link_outlives_an_oversized_message(tmp_path):
    with linked(tmp_path) as (proxy, running):
        proxy.out.send_multipart([proxy.topic, b"zeek", broker.FORMAT, bytes(17 << 20)])
        running.wait_for("dropped a message over 16 MiB")
        for _ in range(100):  # as Zeek does, again at each heartbeat
            proxy.out.send_multipart([proxy.topic, *recorded()[0][1:]])
            if b"Nidplug::Scan" in (heard := proxy.back.recv_multipart()[3]):
                break
        assert b"Nidplug::Scan" in heard


@pytest.mark.parametrize("junk", [b"junk\n" * 128, b"#separator \\x00\n", b"#fields\tts\tuid\n"])
def test_one_nodes_junk_costs_no_other_node_a_flow(junk):
    reading = Reading()
    assert sum(map(len, parse([replace(BATCHES[0], rows=junk), *BATCHES], reading))) == 102
    assert reading.skipped


def test_a_restarted_zeek_gets_the_alerts_that_the_last_never_confirmed(tmp_path):
    first, quiet = replace(BATCHES[0], offline=False), {"session": "new", "offline": False, "rows": b""}
    with linked(tmp_path) as (proxy, running):
        assert b"Nidplug::Scan" in proxy.send_batch(first)
        running.stop()
    with linked(tmp_path) as (proxy, running):
        assert b"Nidplug::Scan" in proxy.send_batch(first, **quiet)
        assert proxy.send_batch(first, **quiet, number=2, answered=1) == plain_answer(2)


def test_workers_share_a_context_and_offline_runs_do_not(tmp_path):
    rows = b"".join(batch.rows for batch in BATCHES).splitlines(keepends=True)[10:40]
    bare = replace(BATCHES[0], events=b"")
    with linked(tmp_path) as (proxy, _):

        def one_row_each(offline, count):
            sent = [{"session": f"{offline}{n}", "offline": offline, "rows": rows[n]} for n in range(count)]
            return sum(b"Nidplug::Scan" in proxy.send_batch(bare, **changes) for changes in sent)

        assert one_row_each(offline=True, count=7) == 0
        assert one_row_each(offline=False, count=30) == 1
        [alert] = wait_until(lambda: alerts_in(tmp_path), "the alert")
    assert alert["uids"][0].encode() not in rows[0]  # for the live context, that was a first flow


@pytest.mark.parametrize(
    ("endpoint", "keys", "words"),
    [
        ("tcp://192.0.2.1:5555", (), "needs CURVE"),
        ("localhost:5555", (), "no endpoint"),
        ("tcp://[::1]:1", ("x",), "Z85"),
    ],
)
def test_unsafe_or_mistyped_endpoints_are_refused(endpoint, keys, words):
    with pytest.raises(LinkError, match=words):
        Endpoints(endpoint, endpoint, keys)


def test_zeekctls_endpoints_are_found_once_it_has_deployed(tmp_path):
    save(tmp_path / "etc/zeekctl.cfg", "# SpoolDir = /old\nSpoolDir = ${ZeekBase}/work\n")
    assert zeekctl_endpoints(tmp_path) is None
    script = "".join(
        f'redef Cluster::Backend::ZeroMQ::connect_{name}_endpoint = "tcp://127.0.0.1:{port}";\n'
        for name, port in (("xpub", 27761), ("xsub", 27760))
    )
    save(tmp_path / "work/installed-scripts-do-not-touch/auto/zeekctl-config.zeek", script)
    assert zeekctl_endpoints(tmp_path) == Endpoints("tcp://127.0.0.1:27760", "tcp://127.0.0.1:27761")


def test_zeek_8_0s_zeekctl_has_a_proxy_at_the_backends_own_ports_only_for_a_zeromq_cluster(tmp_path):
    save(tmp_path / "etc/zeekctl.cfg", "")
    generated = tmp_path / "spool/installed-scripts-do-not-touch/auto"
    save(generated / "zeekctl-config.zeek", "@load policy/frameworks/cluster/backend/zeromq/connect\n")
    assert zeekctl_endpoints(tmp_path) is None
    save(generated / "cluster-layout.zeek", "")
    assert zeekctl_endpoints(tmp_path) == Endpoints("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556")
    save(generated / "zeekctl-config.zeek", "")
    assert zeekctl_endpoints(tmp_path) is None


def test_the_scripts_of_0_1_0_send_no_events_and_are_served(tmp_path):
    with linked(tmp_path) as (proxy, _):
        event = broker.encode_event("Nidplug::batch", *astuple(BATCHES[0])[:9])
        assert b"Nidplug::Scan" in proxy.send([b"", b"zeek", broker.FORMAT, event])


@pytest.mark.parametrize(
    "junk", [{"events": b"junk\n"}, {"events": b"#fields\tts\tuid\n"}, {"event_columns": b"x"}]
)
def test_events_come_before_all_flows_and_junk_costs_no_other(junk):
    reading = Reading()
    parsed = list(parse([*BATCHES[1:], replace(BATCHES[0], rows=b"", **junk), BATCHES[0]], reading))
    assert [(len(flows), flows.events is not None and len(flows.events)) for flows in parsed] == [
        (0, 4),
        (102, False),
    ]
    assert reading.skipped


def test_a_batch_of_events_alone_alerts_and_does_again_from_the_journal(tmp_path):
    row = "{}\tC{}\t10.9.0.5\t50001\t10.9.0.21\t21\ttcp\tftp\t-\t-\t-\t-\troot\tF\t1" + "\t-" * 7 + "\n"
    events = "".join(row.format(1_700_000_000 + number, number) for number in range(200)).encode()
    guesses = replace(BATCHES[0], offline=False, rows=b"", events=events)
    with linked(tmp_path) as (proxy, _):
        answer = proxy.send_batch(guesses)
    assert b"Nidplug::Brute_Force" in answer
    with linked(tmp_path) as (proxy, _):  # it was killed
        assert proxy.send_batch(guesses) == answer
