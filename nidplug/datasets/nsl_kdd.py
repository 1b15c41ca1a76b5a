"""NSL-KDD: no header, 41 features, then the attack's name and a difficulty."""

from collections.abc import Sequence

from nidplug.datasets.layout import Layout, plain
from nidplug.features.classic.nsl_kdd import NAMES, SET

# With httptunnel as U2R and worm as R2L, the classes have the papers' counts.
_GROUPS = {
    "Benign": "normal",
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy warezclient "
    "warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_CLASSES = {plain(name): group for group, names in _GROUPS.items() for name in (group, *names.split())}


def _header_for(row: Sequence[str]) -> Sequence[str]:
    header = (*NAMES, "label", "difficulty", "")  # the last, for a separator that ends the line
    ours = len(NAMES) <= len(row) <= len(header) and plain(row[1]) in ("tcp", "udp", "icmp")
    return header[: len(row)] if ours else ()


LAYOUT = Layout(
    "nsl-kdd",
    NAMES,
    tuple(SET.vocabularies),
    ("label", "class", "attack"),
    lambda label: _CLASSES.get(plain(label), label),
    header_for=_header_for,
)
