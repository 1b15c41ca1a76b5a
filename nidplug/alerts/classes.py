"""What each class of attack means to a SOC."""

from dataclasses import dataclass

SEVERITIES = ("low", "medium", "high", "critical")
QUIET_SECONDS = 3600.0
"""An incident is over after this long without a finding. Zeek suppresses a notice for as long."""
LASTING_SECONDS = 30 * 86400.0
"""The same, for a lasting class once it has alerted: an infected laptop may be away for a holiday."""


@dataclass(frozen=True)
class AttackClass:
    note: str
    """The notice type, in Zeek's module `Nidplug`."""
    behaviour: str
    """What a flow of this class does, unless its judge knows better."""
    least_flows: int
    """Flagged flows before an incident becomes an alert."""
    inside_severity: str
    """When the source is one of the site's own hosts."""
    outside_severity: str
    category: str
    """As in Suricata's classification.config."""
    technique: str | None = None
    """In MITRE ATT&CK."""
    about_victim: bool = False
    spreads: bool = False
    """It ranges over ports and hosts, so its peers are hosts and not conversations."""
    lasts: bool = False
    """It stays open across quiet days, keeps every peer, and tells of each new one."""
    ally: str | None = None
    """An alert of this class from the same host is a second, independent ground."""
    leaves_site: bool = False
    """Between the site's own hosts it is mostly ordinary, so see the next."""
    least_flows_within: int = 0
    """Within the site, this many flows make one alert of low severity about the server. 0 for none."""


SCAN, FLOOD, BRUTE_FORCE, CONTROL, EXFILTRATION = (
    "Scan",
    "Flood",
    "Brute_Force",
    "Command_And_Control",
    "Exfiltration",
)

CLASSES = {
    kind.note: kind
    for kind in (
        AttackClass(
            note=SCAN,
            behaviour="scan",
            least_flows=5,
            inside_severity="medium",
            outside_severity="low",
            category="Detection of a Network Scan",
            technique="T1046",
            ally=CONTROL,
            spreads=True,
        ),
        AttackClass(
            note=FLOOD,
            behaviour="flood",
            least_flows=50,
            inside_severity="high",
            outside_severity="high",
            category="Detection of a Denial of Service Attack",
            technique="T1498",
            about_victim=True,
            spreads=True,
        ),
        AttackClass(
            note=BRUTE_FORCE,
            behaviour="guessing",
            least_flows=5,
            inside_severity="high",
            outside_severity="medium",
            category="Attempted User Privilege Gain",
            technique="T1110",
            ally=CONTROL,
        ),
        AttackClass(
            note=CONTROL,
            behaviour="beacon",
            least_flows=4,
            inside_severity="high",
            outside_severity="high",
            category="Malware Command and Control Activity Detected",
            technique="T1071",
            ally=EXFILTRATION,
            lasts=True,
            leaves_site=True,
            least_flows_within=30,
        ),
        AttackClass(
            note=EXFILTRATION,
            behaviour="upload",
            least_flows=1,
            inside_severity="high",
            outside_severity="high",
            category="Large Scale Information Leak",
            technique="T1048",
            ally=CONTROL,
            lasts=True,
            leaves_site=True,
        ),
    )
}
BEHAVIOURS = (
    *(kind.behaviour for kind in CLASSES.values()),
    *(
        "dns_tunnel",
        "generated_names",
        "icmp_tunnel",
        "long_connection",
        "spraying",
        "spread_flood",
        "web_scan",
    ),
)
"""Those of the built-in judges."""
OTHER = AttackClass("Attack", "other", 1, "high", "medium", "Misc Attack")


def class_named(label: str) -> AttackClass:
    return CLASSES.get(label, OTHER)


def number_of(label: str) -> int:
    """From 1. All labels that aren't among the classes share the last."""
    return (*CLASSES, label).index(label) + 1
