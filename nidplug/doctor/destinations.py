"""Whether each destination is set up soundly and can be reached. It connects, and sends nothing."""

from collections.abc import Iterator

from nidplug.doctor.diagnosis import Diagnosis
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote.address import Address
from nidplug.sinks.remote.destinations import server, servers_in


def _reach(name: str, address: Address) -> Diagnosis:
    if address.scheme == "udp":
        return Diagnosis("warn", "SIEM", f"{name}: UDP can lose alerts unnoticed", "use tls:// or tcp://")
    try:
        address.connect().close()
    except OSError as error:
        fix = f"correct --{name} or --ca-file, or start the server; alerts wait until then"
        return Diagnosis("warn", "SIEM", f"{name}: {address.explain(error)}", fix)
    return Diagnosis(
        "ok", "SIEM", f"{name}: {address} is open" + ", with a good certificate" * bool(address.tls)
    )


def check_destinations(settings: Settings) -> Iterator[Diagnosis]:
    for name in servers_in(settings):
        try:
            yield _reach(name, server(name, settings).address)
        except OutputError as error:
            yield Diagnosis("FAIL", "SIEM", f"{name}: {error}", "correct that setting; see docs/outputs")
