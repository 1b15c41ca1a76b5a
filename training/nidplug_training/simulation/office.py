"""An hour of a small office, quiet or with four loud attacks."""

from ipaddress import ip_address

import numpy as np
import pyarrow as pa

from nidplug.alerts.classes import BRUTE_FORCE, CONTROL, FLOOD, SCAN
from nidplug.base.addresses import to_pair
from nidplug.flows import DNS, LOGIN, OTHER_SERVICE, TLS, UNIDENTIFIED
from nidplug_training.simulation import shapes
from nidplug_training.simulation.log import to_table
from nidplug_training.simulation.scene import Hosts, Scene

_ALL = 10**9


def hosts(*addresses: str) -> Hosts:
    return np.array([to_pair(ip_address(address)) for address in addresses])


def quiet_office(seed: int, desktops: int = 8) -> Scene:
    """An hour of browsing, lookups, time checks and update checks. Outside hosts have documentation addresses."""
    s = Scene(np.random.default_rng(seed))
    s.ipv6, s.start, s.span = False, 1_767_258_000.0, 3600.0
    sites = hosts(*(f"198.51.100.{n}" for n in s.rng.permutation(250)[:120] + 1))
    for number in range(desktops):
        desktop, count = hosts(f"10.1.2.{20 + number}"), 120
        times = s.bursty(count, 60, 8)
        sizes = s.around(count, 1500, 0.8), s.around(count, 15_000, 1.6)
        calls = s.calls(times, desktop, s.favouring(sites, count), 443)
        s.add(shapes.session(calls, *sizes, s.around(count, 5, 1.4), TLS, 4), examples=_ALL)
        calls = s.calls(times[::2] - 0.03, desktop, hosts("10.1.0.2"), 53)
        s.add(
            shapes.datagrams(calls, s.around(60, 40, 0.2), s.around(60, 110, 0.5), 0.02, DNS), examples=_ALL
        )
        calls = s.calls(s.paced(14, 256, 0.001), desktop, hosts("192.0.2.123"), 123)
        s.add(shapes.datagrams(calls, 48, 48, 0.03, OTHER_SERVICE), examples=_ALL)
        calls = s.calls(s.paced(12, 300, 0.002), desktop, hosts("192.0.2.80"), 443)
        s.add(shapes.session(calls, 900, 4300, s.around(12, 0.3, 0.2), TLS, 3), examples=_ALL)
    return s


def attacked_office(seed: int) -> Scene:
    s = quiet_office(seed)
    calls = s.calls(
        s.paced(300, 0.01, 0.5), hosts("10.1.2.23"), hosts("10.1.0.5"), s.rng.permutation(1024)[:300] + 1
    )
    calls["src_port"] = 51515
    s.add(shapes.refused(calls, 44, 3e-4), SCAN, examples=_ALL)
    calls = s.calls(s.paced(80, 1.5, 0.3), hosts("203.0.113.66"), hosts("10.1.0.22"), 22)
    s.add(shapes.session(calls, 1250, 1900, s.around(80, 3, 0.2), LOGIN, 8), BRUTE_FORCE, examples=_ALL)
    calls = s.calls(s.paced(90, 30, 0.05), hosts("10.1.2.26"), hosts("203.0.113.9"), 4444)
    talk = shapes.session(calls, s.around(90, 210, 0.02), 64, s.around(90, 0.2, 0.1), UNIDENTIFIED)
    s.add(talk, CONTROL, examples=_ALL)
    spoofed = hosts(
        *(f"198.{18 + n // 65536}.{n // 256 % 256}.{n % 256}" for n in s.rng.permutation(131072)[:1200])
    )
    calls = s.calls(s.paced(1200, 5e-4, 1), spoofed, hosts("10.1.0.80"), 443)
    s.add(shapes.unanswered(calls, 40), FLOOD, examples=_ALL)
    return s


def labelled_table(scene: Scene) -> pa.Table:
    capture = scene.capture("office")
    return to_table(capture.records).append_column("label", pa.array(capture.classes).take(capture.labels))
