"""nidplug's own traffic to its destinations, as allowlist entries. Steady retries would look like a beacon."""

import re
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from ipaddress import ip_network
from pathlib import Path

from nidplug.alerts.rules import Rule
from nidplug.base.addresses import Network
from nidplug.settings import Settings

RESOLVER_FILES = (Path("/etc/resolv.conf"), Path("/run/systemd/resolve/resolv.conf"))
REFRESH_SECONDS = 30.0
_LOOKUP_SECONDS = 3.0
_MOST_ADDRESSES = 64
_DNS_PORTS = ((53, 53),)


def _networks(texts: Iterable[str]) -> Iterator[Network]:
    """Of those texts that are addresses."""
    for text in texts:
        with suppress(ValueError):
            yield ip_network(text.partition("%")[0])


def _with_latest(known: tuple[Network, ...], latest: Iterable[Network]) -> tuple[Network, ...]:
    """Earlier addresses stay, since flows are judged after they end."""
    return tuple(dict.fromkeys([*latest, *known]))[:_MOST_ADDRESSES]


def _machine_addresses() -> Iterator[Network]:
    import psutil

    found = (one for some in psutil.net_if_addrs().values() for one in some)
    return _networks(one.address for one in found if one.family in (socket.AF_INET, socket.AF_INET6))


def _resolvers() -> Iterator[Network]:
    for path in RESOLVER_FILES:
        with suppress(OSError):
            yield from _networks(re.findall(r"(?m)^nameserver\s+(\S+)", path.read_text(errors="replace")))


@dataclass
class _Route:
    """The first hop towards a destination: the server itself, or its proxy."""

    destination: str
    host: str
    port: int
    proto: str = "tcp"
    beyond: tuple[str, ...] = ()
    """For a proxy: what the sensor may call a flow to the destination."""
    addresses: tuple[Network, ...] = ()
    full_name: str = field(init=False)
    """Empty if the host is an address."""

    def __post_init__(self) -> None:
        self.addresses = tuple(_networks([self.host]))
        self.full_name = "" if self.addresses else self.host.removesuffix(".")

    def look_up(self) -> None:
        if not self.full_name:
            return
        with suppress(OSError, UnicodeError):  # its name still counts, and the courier tells of the failure
            found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM, flags=socket.AI_CANONNAME)
            self.addresses = _with_latest(self.addresses, _networks(str(one[4][0]) for one in found))
            if "." not in self.host:  # the resolver added a search domain
                self.full_name = found[0][3].lower() or self.host

    def connections(self, own: Rule) -> Iterator[Rule]:
        way = " through the proxy" if self.beyond else ""
        own = replace(own, ports=((self.port, self.port),), proto=self.proto)
        own = replace(own, comment=f"nidplug's own connections to --{self.destination}{way}")
        if self.beyond and self.addresses:  # what else this machine asks of the proxy is still judged
            names = dict.fromkeys(("", self.full_name, *self.beyond))
            yield from (replace(own, dst=self.addresses, exact_name=name) for name in names)
        elif self.addresses:
            yield replace(own, dst=self.addresses)
        if self.full_name:  # a hosted service's addresses come and go
            yield from (replace(own, exact_name=name) for name in (self.full_name, *self.beyond[:1]))

    def lookups(self, own: Rule, resolvers: tuple[Network, ...]) -> Iterator[Rule]:
        """Only their rhythm is excused, so a tunnel is still found."""
        if not self.full_name:
            return
        own = replace(own, ports=_DNS_PORTS, behaviour="beacon")
        own = replace(own, comment=f"nidplug's own lookups for --{self.destination}")
        labels = self.full_name.split(".")
        # A finding on lookups is named for the registrable domain, which is one of these.
        yield from (replace(own, exact_name=".".join(labels[at:])) for at in range(max(len(labels) - 1, 1)))
        if resolvers:  # as conn.log shows them
            yield replace(own, dst=resolvers, exact_name="")


def _route(name: str, settings: Settings) -> _Route:
    # These bring ssl and httpx, which are slow to import.
    from nidplug.sinks.remote.address import HTTP_PORTS, Address

    address = Address.parse(name, settings)
    if address.scheme in HTTP_PORTS:
        from nidplug.sinks.remote.proxy import proxy_for

        if proxy := proxy_for(address, settings):
            cert_name, _ = settings.certificate_of(name)  # the handshake inside the tunnel asks for it
            beyond = address.host.removesuffix("."), (cert_name or "").lower()
            port = proxy.url.port or HTTP_PORTS[proxy.url.scheme]
            return _Route(name, proxy.url.raw_host.decode(), port, beyond=beyond)
    return _Route(name, address.host, address.port, "udp" if address.scheme == "udp" else "tcp")


class OwnTraffic:
    def __init__(self, settings: Settings) -> None:
        """Waits a little for the destinations' addresses. With no destination it does nothing."""
        self.rules: tuple[Rule, ...] = ()
        self._routes = [_route(name, settings) for name in settings.servers]
        self._sources: tuple[Network, ...] = ()
        self._tries, self._thread = 0, threading.Thread(target=self._look_up, daemon=True)
        if self._routes:
            self._make_rules()
            self._thread.start()
            self._thread.join(_LOOKUP_SECONDS)

    def refresh(self, tries: int) -> None:
        """Looks the addresses up again, in a thread, if the count of tries to send has grown since last time."""
        if self._routes and tries > self._tries and not self._thread.is_alive():
            self._tries, self._thread = tries, threading.Thread(target=self._look_up, daemon=True)
            self._thread.start()

    def _look_up(self) -> None:
        for route in self._routes:
            route.look_up()
            self._make_rules()

    def _make_rules(self) -> None:
        self._sources = _with_latest(self._sources, _machine_addresses())
        if not self._sources:  # a rule without sources would be of every host
            return
        own, resolvers = Rule(src=self._sources, is_own=True), tuple(_resolvers())
        self.rules = tuple(
            rule
            for route in self._routes
            for rule in (*route.connections(own), *route.lookups(own, resolvers))
        )

    def after(self, allowlist: Iterable[Rule]) -> tuple[Rule, ...]:
        """The user's entries, which keep their numbers, and then the latest of these."""
        return (*(rule for rule in allowlist if not rule.is_own), *self.rules)
