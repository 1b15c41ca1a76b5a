import json
import socket
from types import SimpleNamespace

import psutil
import pytest

from nidplug.alerts.policy import Policy
from nidplug.service.reload import Reloader
from nidplug.settings import Settings
from nidplug.sinks.remote import own_traffic
from tests.support.logs import beacon, in_time_order, save, tsv
from tests.support.program import alerts_in, cli, wait_until
from tests.support.side_logs import lookup, request, side_tsv
from tests.support.siem import http_server

SENSOR, OTHER, SERVER, PROXY, RESOLVER = "10.0.0.26", "10.0.0.27", "203.0.113.9", "10.0.0.8", "198.51.100.53"
NAME = "siem.kxqzvw-corp.com"


@pytest.fixture(autouse=True)
def addresses(monkeypatch, tmp_path):
    """By name. This machine is SENSOR, and no lookup leaves it."""
    known, real = {NAME: SERVER}, socket.getaddrinfo

    def look_up(host, *args, **options):
        if host not in (*known, "127.0.0.1"):
            raise socket.gaierror("no such name")
        return real(known.get(host, host), *args, **options)

    interface = SimpleNamespace(family=socket.AF_INET, address=SENSOR)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": [interface]})
    monkeypatch.setattr(
        own_traffic, "RESOLVER_FILES", [save(tmp_path / "resolv", f"nameserver {RESOLVER}\n")]
    )
    return known


def same_ends(flow):
    return dict(list(flow.items())[:6])


def hunted(folder, *settings):
    found = map(json.loads, cli("hunt", folder, "--json", *settings).stdout.splitlines())
    return {
        (one["src"], peer["name"] or peer["dst"], peer["dst_port"]) for one in found for peer in one["peers"]
    }


def test_only_this_machines_calls_to_that_server_and_port_are_excused(tmp_path):
    others = beacon(80, 3, tag="O", src=OTHER) + beacon(80, 7, tag="P", port=7448)
    others += beacon(80, 11, tag="S", dst="203.0.113.10")
    log = save(tmp_path / "conn.log", tsv(in_time_order(beacon(80) + others)))
    left = {(OTHER, SERVER, 7447), (SENSOR, SERVER, 7448), (SENSOR, "203.0.113.10", 7447)}
    assert hunted(log) == {(SENSOR, SERVER, 7447), *left}
    assert hunted(log, "--syslog", f"tcp://{NAME}:7447") == left


def test_through_a_proxy_only_that_destination_is_excused_and_show_says_why(tmp_path):
    with http_server() as proxy:
        ends = {"dst": "127.0.0.1", "port": proxy.server_port, "service": "http"}
        calls = {NAME: beacon(200, **ends), "qzkvxw.top": beacon(200, 7, tag="E", **ends)}
        asked = [
            request(host=f"{name}:443", uri=f"{name}:443", method="CONNECT") | same_ends(flow)
            for name, flows in calls.items()
            for flow in flows
        ]
        save(
            tmp_path / "logs/conn.log", tsv(in_time_order([flow for some in calls.values() for flow in some]))
        )
        save(tmp_path / "logs/http.log", side_tsv(sorted(asked, key=lambda row: row["ts"]), "http"))
        settings = ["--webhook", f"http://{NAME}", "--proxy", proxy.url]
        assert {name for _, name, _ in hunted(tmp_path / "logs")} == set(calls)
        assert (
            cli("score", tmp_path / "logs", "--out", tmp_path, "--state", tmp_path, *settings).exit_code == 0
        )
    assert [peer["name"] for alert in alerts_in(tmp_path) for peer in alert["peers"]] == ["qzkvxw.top"]
    assert NAME not in cli("hunt", "--state", tmp_path, "--json").stdout
    shown = cli("show", SENSOR, "--to", NAME, "--state", tmp_path, *settings).stdout
    assert "nidplug's own connections to --webhook through the proxy" in " ".join(shown.split())


def test_its_lookups_are_excused_even_if_the_name_gives_no_address_now(addresses, tmp_path):
    addresses.clear()
    asking = {"dst": RESOLVER, "port": 53, "proto": "udp", "service": "dns", "history": "Dd"}
    flows = in_time_order(beacon(200, **asking) + beacon(200, 7, tag="O", src=OTHER, **asking))
    save(tmp_path / "logs/conn.log", tsv(flows))
    rows = [lookup(query=NAME, answers=["10.0.0.5"]) | same_ends(flow) for flow in flows]
    save(tmp_path / "logs/dns.log", side_tsv(rows, "dns"))
    everyone = hunted(tmp_path / "logs")
    assert (SENSOR, "kxqzvw-corp.com", 53) in everyone
    left = hunted(tmp_path / "logs", "--syslog", f"tls://{NAME}")
    assert left == {one for one in everyone if one[0] == OTHER}


def test_the_service_follows_a_moving_server_and_keeps_its_entries_over_a_reload(addresses, scorer, tmp_path):
    allowlist = save(tmp_path / "allow.toml", "")
    reloader = Reloader(Settings(syslog=f"tcp://{NAME}", allowlist=allowlist))
    sensors = SimpleNamespace(policy=Policy(), scorer=scorer)

    def servers():
        reloader.check(sensors)
        return [str(net[0]) for rule in sensors.policy.allowlist if rule.proto for net in rule.dst]

    assert servers() == [SERVER]
    addresses[NAME] = "203.0.113.10"
    save(allowlist, '[[allow]]\nport = "22"\n')
    reloader.own_traffic.refresh(tries=1)
    wait_until(lambda: servers() == ["203.0.113.10", SERVER], "the new address", 20)
    assert sensors.policy.allowlist[0].ports == ((22, 22),)
