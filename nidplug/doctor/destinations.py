"""Whether each destination is set up soundly and can be reached. It connects, and sends nothing."""

from collections.abc import Iterator

from nidplug.doctor.diagnosis import Diagnosis
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote import Unavailable
from nidplug.sinks.remote.destinations import server
from nidplug.sinks.remote.syslog import Syslog


def _reach(name: str, settings: Settings) -> Diagnosis:
    destination = server(name, settings)
    client = destination if isinstance(destination, Syslog) else destination.client
    if client.address.scheme == "udp":
        return Diagnosis("warn", "SIEM", f"{name}: UDP can lose alerts unnoticed", "use tls:// or tcp://")
    try:
        client.probe()
    except Unavailable as problem:
        fix = f"correct --{name}, the certificates or the proxy, or start the server; alerts wait until then"
        return Diagnosis("warn", "SIEM", f"{name}: {problem}", fix)
    if client.address.tls:
        return Diagnosis("ok", "SIEM", f"{name}: {client} is open, with a good certificate")
    if not isinstance(client, Syslog) and client.proxy:
        seen = f"{name}: {client}: the proxy is open and can read the alerts; what lies behind it is untried"
        return Diagnosis("warn", "SIEM", seen, "use https://, or --proxy none")
    return Diagnosis("ok", "SIEM", f"{name}: {client} is open")


def check_destinations(settings: Settings) -> Iterator[Diagnosis]:
    for name in settings.servers:
        try:
            yield _reach(name, settings)
        except OutputError as error:
            yield Diagnosis("FAIL", "SIEM", f"{name}: {error}", "correct that setting; see docs/outputs")
