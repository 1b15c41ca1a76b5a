"""The names that MITRE ATT&CK gives to the alerts' techniques."""

from typing import NamedTuple


class Technique(NamedTuple):
    id: str
    name: str
    tactic_id: str
    tactic: str


TECHNIQUES: dict[str | None, Technique] = {
    technique.id: technique
    for technique in (
        Technique("T1046", "Network Service Discovery", "TA0007", "Discovery"),
        Technique("T1048", "Exfiltration Over Alternative Protocol", "TA0010", "Exfiltration"),
        Technique("T1071", "Application Layer Protocol", "TA0011", "Command and Control"),
        Technique("T1110", "Brute Force", "TA0006", "Credential Access"),
        Technique("T1498", "Network Denial of Service", "TA0040", "Impact"),
    )
}
