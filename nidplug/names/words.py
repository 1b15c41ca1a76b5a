"""What the tables say of a name or an address, for a person."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from nidplug.base.addresses import to_pair
from nidplug.base.padded import padded
from nidplug.flows import NAME_BYTES
from nidplug.names import table

_STANDINGS = {
    table.LOCAL: "a local name",
    table.UNKNOWN: "its domain is on no list of well-known ones",
    table.KNOWN: "its domain is among the million most visited",
    table.POPULAR: "its domain is a very popular one",
    table.TRUSTED: "it is in --known-names",
}
_RANGES = {
    table.HOSTING: "in a hosting or cloud provider's range",
    table.CDN: "in a CDN's range",
    table.SERVICE: "in a large service's own range",
    table.TRUSTED_RANGE: "in --known-names",
}


def standing_words(names: table.Names, place: str, address: str | None = None) -> Iterator[str]:
    """`place` is an address, or a name that may have been reached at `address`."""
    try:
        parsed = ip_network(place).network_address
    except ValueError:
        [name] = names.describe(padded([place], NAME_BYTES))
        yield _STANDINGS.get(int(name["standing"]), "a name")
        if name["is_shared"]:
            yield "anyone can get a name under its suffix"
        if not address:
            return
        parsed = ip_address(address)
    whose = _RANGES.get(int(names.ranges(to_pair(parsed)[None])[0]))
    whose = whose or ("public, in no known range" if parsed.is_global else "private or special")
    yield f"the address is {whose}"
