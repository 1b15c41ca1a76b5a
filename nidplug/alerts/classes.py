"""What each class of attack means to a SOC."""

from dataclasses import dataclass

SEVERITIES = ("low", "medium", "high", "critical")


@dataclass(frozen=True)
class AttackClass:
    note: str
    """The notice type, in Zeek's module `Nidplug`."""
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
    behaviour.note: behaviour
    for behaviour in (
        AttackClass(SCAN, 5, "medium", "low", "Detection of a Network Scan", "T1046"),
        AttackClass(
            FLOOD, 50, "high", "high", "Detection of a Denial of Service Attack", "T1498", about_victim=True
        ),
        AttackClass(BRUTE_FORCE, 5, "high", "medium", "Attempted User Privilege Gain", "T1110"),
        AttackClass(
            CONTROL,
            4,
            "critical",
            "high",
            "Malware Command and Control Activity Detected",
            "T1071",
            leaves_site=True,
            least_flows_within=30,
        ),
        AttackClass(
            EXFILTRATION, 1, "critical", "high", "Large Scale Information Leak", "T1048", leaves_site=True
        ),
    )
}
OTHER = AttackClass("Attack", 1, "high", "medium", "Misc Attack")


def class_named(label: str) -> AttackClass:
    return CLASSES.get(label, OTHER)
