"""Whether a host is this machine's loopback, where nothing needs encrypting."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """By its spelling, since what a name resolves to can change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
