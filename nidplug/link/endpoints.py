"""Where Zeek and the engine meet: at a cluster's ZeroMQ proxy, or at the engine's private sockets."""

import ipaddress
import os
import re
import shutil
import socket
from dataclasses import dataclass, field
from pathlib import Path

from nidplug.errors import LinkError
from nidplug.link.folders import default_folders

KEY_NAMES = ("server_publickey", "client_publickey", "client_secretkey")
_Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_MAX_SOCKET_PATH_BYTES = 107
_USUAL_PREFIXES = (Path("/opt/zeek"), Path("/usr/local/zeek"))


def _is_this_machine(host: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)), 0))
    except (OSError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class Endpoints:
    """Of a proxy, which the engine joins."""

    subscribe: str
    publish: str
    keys: tuple[str, ...] = field(default=(), repr=False)
    """CURVE keys in the order of KEY_NAMES, or none."""

    def __post_init__(self) -> None:
        for name, key in zip(KEY_NAMES, self.keys, strict=False):
            if not _Z85_KEY.fullmatch(key):
                raise LinkError(f"{name} is not a CURVE key, which is 40 characters of Z85")
        for endpoint in (self.subscribe, self.publish):
            tcp = re.fullmatch(r"tcp://\[?([\w.:-]+?)\]?:(\d{1,5})", endpoint)
            if not (tcp and 0 < int(tcp[2]) < 65536) and not endpoint.startswith("ipc://"):
                raise LinkError(f"{endpoint} is no endpoint: write it as tcp://127.0.0.1:27760")
            if tcp and not self.keys and not _is_this_machine(tcp[1]):
                raise LinkError(
                    f"{endpoint} is beyond this machine, so the link needs CURVE: give --curve-dir"
                )


@dataclass(frozen=True)
class PrivateSockets:
    """Unix sockets at which the engine listens for a Zeek that has no cluster."""

    number: int
    """Keeps several pairs of Zeek and engine apart."""
    folder: Path | None = None
    """None for this user's default folders."""
    offline: bool = False

    @property
    def name(self) -> str:
        return f"{'offline' if self.offline else 'live'}-{self.number}"

    @property
    def client(self) -> str:
        return "`zeek -r`" if self.offline else "a live Zeek"

    def folders(self) -> list[Path]:
        return [self.folder.absolute()] if self.folder else default_folders()

    def paths(self, folder: Path) -> tuple[Path, Path]:
        """The socket that takes flows, and the one that gives answers."""
        flows, answers = folder / f"{self.name}.flows", folder / f"{self.name}.answers"
        if len(os.fsencode(answers)) > _MAX_SOCKET_PATH_BYTES:
            raise LinkError(
                f"a socket's path can have only {_MAX_SOCKET_PATH_BYTES} bytes; shorten --socket-dir"
            )
        return flows, answers


def read_keys(folder: Path) -> tuple[str, ...]:
    """From a folder like zeekctl's spool/zeromq/curve."""
    try:
        return tuple((folder / name).read_text("ascii", "replace").strip() for name in KEY_NAMES)
    except OSError as error:
        raise LinkError(f"can't read the key {error.filename}: {error.strerror}") from error


def find_zeekctl() -> Path | None:
    """The prefix of the zeekctl on the PATH, or of one in a usual place."""
    on_path = shutil.which("zeekctl")
    prefixes = (Path(on_path).resolve().parent.parent, *_USUAL_PREFIXES) if on_path else _USUAL_PREFIXES
    return next((prefix for prefix in prefixes if (prefix / "etc/zeekctl.cfg").is_file()), None)


def zeekctl_endpoints(prefix: Path) -> Endpoints | None:
    """What `zeekctl deploy` last gave its nodes. None before the first deploy, or with another backend."""
    try:
        settings = (prefix / "etc/zeekctl.cfg").read_text(errors="replace")
        spools = re.findall(r"(?im)^\s*SpoolDir\s*=\s*(.*?)\s*$", settings) or [str(prefix / "spool")]
        spool = Path(re.sub(r"(?i)\$\{ZeekBase\}", lambda _: str(prefix), spools[-1]))
        generated = spool / "installed-scripts-do-not-touch/auto"
        script = (generated / "zeekctl-config.zeek").read_text(errors="replace")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise LinkError(
            f"can't read {error.filename} ({error.strerror}): run as Zeek's user, or give --subscribe and --publish"
        ) from error
    values = dict(re.findall(r'(?m)^redef Cluster::Backend::ZeroMQ::(\w+) = "(.*)";$', script))
    if not {"connect_xsub_endpoint", "connect_xpub_endpoint"} <= values.keys():
        # Zeek 8.0's zeekctl leaves the backend its own endpoints, and only a cluster has a proxy at them.
        is_cluster = (generated / "cluster-layout.zeek").exists()
        has_proxy = is_cluster and re.search(r"(?m)^@load .*/backend/zeromq", script)
        return Endpoints("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556") if has_proxy else None
    keys = tuple(values[f"curve_{name}"] for name in KEY_NAMES if f"curve_{name}" in values)
    return Endpoints(values["connect_xsub_endpoint"], values["connect_xpub_endpoint"], keys)
