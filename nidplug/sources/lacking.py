"""What the logs that a sensor lacks would add."""

from collections.abc import Collection

USEFUL_LOGS = {
    "dns": "DNS tunnels and generated names",
    "ssl": "the names of TLS servers",
    "http": "web attacks and beacons through a proxy",
}


def what_they_add(lacking: Collection[str]) -> str:
    """One line."""
    logs = [log for log in USEFUL_LOGS if log in lacking]
    listed = " or ".join(filter(None, (", ".join(logs[:-1]), logs[-1])))
    gains = "; ".join(USEFUL_LOGS[log] for log in logs)
    return f"no {listed} log beside the flows, which would add: {gains}; more certainty about beacons"
