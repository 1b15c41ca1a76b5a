"""Labels as people write them, brought to class names."""

import re

from nidplug.alerts import classes
from nidplug.model import BENIGN

_BENIGN = {
    "benign",
    "normal",
    "legitimate",
    "good",
    "clean",
    "0",
    "0.0",
    "false",
    "f",
    "no",
    "falsepositive",
    "fp",
    "ok",
}
_DENIAL = r"(no|not|non)[ _-]+(an? )?(malicious|attack|threat|anomal(y|ous)|scan|malware)"
_UNKNOWN = {
    "",
    "-",
    "(empty)",
    "?",
    "unknown",
    "background",
    "unlabelled",
    "unlabeled",
    "none",
    "nan",
    "null",
}
_MALICIOUS = {"malicious", "attack", "anomaly", "anomalous", "bad", "1", "1.0", "true", "t", "yes", "tp"}
_BEHAVIOURS = {
    classes.SCAN: r"scan(s|ner|ning)?|portscan|sweep|portsweep|ipsweep|probe|recon(naissance)?",
    classes.FLOOD: r"(d|dr)?dos|(syn|udp|icmp)?flood(ing)?|denial of service",
    classes.BRUTE_FORCE: r"brute ?forc(e|ing)|patator|password (guess|spray)(ing)?",
    classes.CONTROL: r"c ?& ?c|c2|cnc|cc|command (and |& )?control|beacon(ing)?",
    classes.EXFILTRATION: r"exfil(tration)?",
}
_MOST_NAME = 64


def behaviour_named(text: str) -> str | None:
    """The built-in class that words like `PartOfAHorizontalPortScan` or `C&C-HeartBeat` speak of."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)
    words = re.sub(r"[^a-z0-9&]+", " ", apart.lower())
    return next((name for name, cue in _BEHAVIOURS.items() if re.search(rf"\b({cue})\b", words)), None)


def class_of(label: str | None, detail: str | None = None) -> str | None:
    """None for a flow that is not known to be benign or an attack."""
    label, _, inline = (label or "").strip().partition("   ")  # as in IoT-23's "Malicious   C&C"
    detail = (inline or detail or "").strip()
    word = re.sub(r"[ _]", "", label.lower()).removesuffix(".")
    words = set(re.findall(r"[a-z]+", label.lower()))
    plain = not words & (_MALICIOUS | {"botnet", "not", "non"})  # as against "From_malicious-To_benign"
    if word in _BENIGN or re.fullmatch(_DENIAL, label.lower()) or (plain and words & {"benign", "normal"}):
        return BENIGN
    if word in _UNKNOWN or (plain and words & {"unknown", "background"} and not behaviour_named(label)):
        return None
    if word in _MALICIOUS:
        if detail.lower() in _UNKNOWN | _MALICIOUS | _BENIGN:
            return classes.OTHER.note
        label = detail
    return behaviour_named(label) or label[:_MOST_NAME]
