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
    seen = f"{name}: {client} is open"
    if client.address.is_encrypted:
        _, pin = settings.certificate_of(name)
        seen += ", with the pinned certificate" if pin else ", with a good certificate"
    elif not isinstance(client, Syslog) and client.proxy:
        seen = f"{name}: {client}: the proxy is open and can read the alerts; what lies behind it is untried"
        return Diagnosis("warn", "SIEM", seen, "use https://, or --proxy none")
    if isinstance(client, Syslog):  # no receiver says that it wants the other
        seen += f"; it must take messages framed by {client.framing} (--syslog-framing)"
    return Diagnosis("ok", "SIEM", seen)


def check_destinations(settings: Settings) -> Iterator[Diagnosis]:
    for name in settings.servers:
        try:
            yield _reach(name, settings)
        except OutputError as error:
            yield Diagnosis("FAIL", "SIEM", f"{name}: {error}", "correct that setting; see docs/outputs")
