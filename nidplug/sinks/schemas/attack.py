"""The names that MITRE ATT&CK gives to the alerts' techniques."""

from typing import NamedTuple


class Technique(NamedTuple):
    id: str
    name: str
    tactic_id: str
    tactic: str

    @property
    def parent(self) -> "Technique":
        """Itself, unless it is a sub-technique."""
        return TECHNIQUES[self.id.partition(".")[0]]


TECHNIQUES: dict[str | None, Technique] = {
    technique.id: technique
    for technique in (
        Technique("T1046", "Network Service Discovery", "TA0007", "Discovery"),
        Technique("T1048", "Exfiltration Over Alternative Protocol", "TA0010", "Exfiltration"),
        Technique("T1071", "Application Layer Protocol", "TA0011", "Command and Control"),
        Technique("T1071.001", "Web Protocols", "TA0011", "Command and Control"),
        Technique("T1071.004", "DNS", "TA0011", "Command and Control"),
        Technique("T1095", "Non-Application Layer Protocol", "TA0011", "Command and Control"),
        Technique("T1110", "Brute Force", "TA0006", "Credential Access"),
        Technique("T1110.001", "Password Guessing", "TA0006", "Credential Access"),
        Technique("T1110.003", "Password Spraying", "TA0006", "Credential Access"),
        Technique("T1498", "Network Denial of Service", "TA0040", "Impact"),
        Technique("T1568", "Dynamic Resolution", "TA0011", "Command and Control"),
        Technique("T1568.002", "Domain Generation Algorithms", "TA0011", "Command and Control"),
        Technique("T1595", "Active Scanning", "TA0043", "Reconnaissance"),
        Technique("T1595.003", "Wordlist Scanning", "TA0043", "Reconnaissance"),
    )
}
