"""Every setting, once: its type, its default and its help. One object of them is handed down from the command."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar, dataclass_transform

SERVERS = ("syslog", "webhook", "splunk", "elasticsearch")
STDOUT = Path("-")
ALL_DAYS, ALL_DISK = 36500, 10**9
"""The limits of a history that lasts for one question, and must lose nothing."""
JOBS: dict[str, tuple[str, ...]] = {}
"""The names of the settings, by heading."""
_Group = TypeVar("_Group")
DEFAULT_MEMORY = 10_000
_FIRST_MB, _MOST_SCALE = 600, 64  # a sensor's tables, if all were full before any had grown


def scale_for(memory: int) -> int:
    """How many times their first size a sensor's tables may become, in so many MB."""
    return min(1 << max((memory // _FIRST_MB).bit_length() - 1, 0), _MOST_SCALE)


DEFAULT_SCALE = scale_for(DEFAULT_MEMORY)


def _setting(
    default: Any, about: str, metavar: str | None = None, between: tuple[float, float | None] | None = None
) -> Any:
    return field(default=default, metadata={"help": about, "metavar": metavar, "between": between})


def _cert_name() -> Any:
    return _setting(None, "The name in its certificate. [default: the URL's host]", "NAME")


def _cert_pin() -> Any:
    return _setting(None, "Accept only the certificate with this fingerprint.", "SHA256")


@dataclass_transform(frozen_default=True)
def _job(heading: str) -> Callable[[type[_Group]], type[_Group]]:
    """Makes a class of the settings that --help lists under this heading."""

    def decorate(group: type[_Group]) -> type[_Group]:
        JOBS[heading] = tuple(group.__annotations__)
        return dataclass(frozen=True, repr=False)(group)  # a URL may hold a secret

    return decorate


@_job("The model")
class _Model:
    model: Path | None = _setting(None, "A model folder. [default: the built-in model]", "DIR")
    engine: str = _setting("auto", "auto, tensorrt, cuda or cpu.", "NAME")
    no_screen: bool = _setting(False, "On a CPU, put every flow through the GLT, as a GPU does.")


@_job("The site")
class _Site:
    local_nets: str | None = _setting(None, "The site's networks. [default: as the sensor says]", "CIDR,...")
    allowlist: Path | None = _setting(
        None, "Flows that are to raise no alert, as TOML. The state's allowlist.toml is read too.", "FILE"
    )
    known_names: Path | None = _setting(
        None, "Names and networks that are ordinary here, one a line.", "FILE"
    )
    sensor_name: str | None = _setting(
        None, "What alerts call the sensor. [default: this machine's name]", "NAME"
    )
    memory: int = _setting(DEFAULT_MEMORY, "The most that each sensor's tables may grow to.", "MB", (1, None))


@_job("Files")
class _Files:
    out: Path | None = _setting(None, "Write notice.log and alerts.jsonl here.", "DIR")
    state: Path | None = _setting(
        None, "Keep context, open incidents and unsent alerts here. [default for run: --out]", "DIR"
    )
    history_days: int = _setting(30, "How long the history under --state is kept.", "N", (1, 3650))
    history_disk: int = _setting(
        10_000, "The disk for that history; the oldest hours go first.", "MB", (1, None)
    )
    scores: Path | None = _setting(
        None, "Write each flow's score here, as CSV; - is standard output.", "FILE"
    )
    eve: Path | None = _setting(None, "Add the alerts to this file as Suricata's EVE records.", "FILE")
    notice_format: Literal["tsv", "json"] = _setting("tsv", "The form of notice.log.")
    ecs: Path | None = _setting(None, "Add the alerts to this file as ECS documents.", "FILE")
    ocsf: Path | None = _setting(None, "Add the alerts to this file as OCSF findings.", "FILE")


@_job("Destinations")
class _Destinations:
    syslog: str | None = _setting(None, "Send the alerts to tls://, tcp:// or udp://HOST[:PORT].", "URL")
    syslog_framing: Literal["auto", "newline", "length"] = _setting(
        "auto", "What parts the messages; auto is newline for tcp:// and length for tls://."
    )
    syslog_cert_name: str | None = _cert_name()
    syslog_cert_pin: str | None = _cert_pin()
    webhook: str | None = _setting(None, "Post the alerts here, as JSON arrays.", "URL")
    webhook_token_file: Path | None = _setting(None, "Holds the webhook's bearer token.", "FILE")
    webhook_cert_name: str | None = _cert_name()
    webhook_cert_pin: str | None = _cert_pin()
    splunk: str | None = _setting(None, "Send the alerts to this HTTP Event Collector.", "URL")
    splunk_token_file: Path | None = _setting(None, "Holds the collector's token.", "FILE")
    splunk_index: str | None = _setting(None, "Splunk's index. [default: the token's]", "NAME")
    splunk_cert_name: str | None = _cert_name()
    splunk_cert_pin: str | None = _cert_pin()
    elasticsearch: str | None = _setting(None, "Send the alerts to this cluster, as ECS.", "URL")
    elasticsearch_token_file: Path | None = _setting(
        None, "Holds an encoded API key, or USER:PASSWORD.", "FILE"
    )
    elasticsearch_index: str = _setting("logs-nidplug.alerts-default", "A data stream or an index.", "NAME")
    elasticsearch_cert_name: str | None = _cert_name()
    elasticsearch_cert_pin: str | None = _cert_pin()
    sink: tuple[str, ...] = _setting((), "Use a sink from another package.", "NAME[=ARGUMENT]")
    send_format: Literal["nidplug", "ecs", "ocsf"] = _setting(
        "nidplug", "The schema for syslog, the webhook and Splunk."
    )
    send_updates: bool = _setting(False, "Send every change of an incident; also to --ecs and --ocsf.")
    ca_file: Path | None = _setting(None, "Trust these authorities, not the system's.", "FILE")
    client_cert: Path | None = _setting(
        None, "Show this certificate to destinations that ask, as PEM.", "FILE"
    )
    client_key: Path | None = _setting(None, "Its private key. [default: in the same file]", "FILE")
    proxy: str | None = _setting(
        None, "The proxy for HTTP destinations, or none. [default: HTTPS_PROXY or HTTP_PROXY]", "URL"
    )
    spool_alerts: int = _setting(100_000, "The most alerts that may wait for destinations.", "N", (1, None))


@_job("Ways in")
class _WaysIn:
    watch: tuple[Path, ...] = _setting(
        (), "Follow this log, folder of logs or - for standard input, instead of joining Zeek."
    )
    eve_socket: Path | None = _setting(None, "Listen here for Suricata's unix_stream output.", "PATH")


@_job("The link to Zeek")
class _Link:
    subscribe: str | None = _setting(None, "Zeek's listen_xpub_endpoint.", "ENDPOINT")
    publish: str | None = _setting(None, "Zeek's listen_xsub_endpoint.", "ENDPOINT")
    curve_dir: Path | None = _setting(None, "CURVE keys, as in zeekctl's spool/zeromq/curve.", "DIR")
    zeek_prefix: Path | None = _setting(None, "Where zeekctl is installed, if it isn't found.", "DIR")
    socket_dir: Path | None = _setting(
        None, "Holds the sockets for a plain Zeek. [default: ~/.nidplug, /run/nidplug]", "DIR"
    )
    live_port: int = _setting(
        5555, "Numbers the sockets for a plain live Zeek; opens no port.", "N", (1, 65534)
    )
    offline_port: int = _setting(5557, "Numbers the sockets for `zeek -r`; 0 for none.", "N", (0, 65534))


@_job("The service")
class _Service:
    metrics_port: int | None = _setting(
        None, "Serve /metrics and /health on this loopback port.", "PORT", (1, 65535)
    )
    checkpoint_seconds: float = _setting(60, "The time between checkpoints.", "N", (0.1, 86400))


@dataclass(frozen=True, repr=False)
class Settings(_Service, _Link, _WaysIn, _Destinations, _Files, _Site, _Model):
    def __post_init__(self) -> None:
        if self.engine.lower() in (
            "auto",
            "tensorrt",
            "cuda",
            "cpu",
        ):  # another package's name keeps its case
            object.__setattr__(self, "engine", self.engine.lower())

    @property
    def state_folder(self) -> Path | None:
        return self.state or self.out

    @property
    def prints_scores(self) -> bool:
        """Then all else that would be printed goes to standard error."""
        return self.scores == STDOUT

    @property
    def servers(self) -> list[str]:
        """The names of those that are set."""
        return [name for name in SERVERS if getattr(self, name)]

    def certificate_of(self, server: str) -> tuple[str | None, str | None]:
        """The name and the fingerprint that it is to have, where they are set."""
        return getattr(self, f"{server}_cert_name"), getattr(self, f"{server}_cert_pin")

    @property
    def joins_zeek(self) -> bool:
        return bool(self.subscribe or self.zeek_prefix) or not (self.watch or self.eve_socket)
