"""Whether each destination is set up soundly and can be reached. It connects, and sends nothing."""

from collections.abc import Iterator

from nidplug.doctor.finding import Finding
from nidplug.errors import OutputError
from nidplug.sinks.remote.address import Address
from nidplug.sinks.remote.settings import Sending


def _reach(name: str, address: Address) -> Finding:
    if address.scheme == "udp":
        return Finding("warn", "SIEM", f"{name}: UDP can lose alerts unnoticed", "use tls:// or tcp://")
    try:
        address.connect().close()
    except OSError as error:
        fix = f"correct --{name} or --ca-file, or start the server; alerts wait until then"
        return Finding("warn", "SIEM", f"{name}: {address.explain(error)}", fix)
    return Finding(
        "ok", "SIEM", f"{name}: {address} is open" + ", with a good certificate" * bool(address.tls)
    )


def check_destinations(sending: Sending) -> Iterator[Finding]:
    for name in sending.servers:
        try:
            yield _reach(name, sending.server(name).address)
        except OutputError as error:
            yield Finding("FAIL", "SIEM", f"{name}: {error}", "correct that setting; see docs/outputs")
