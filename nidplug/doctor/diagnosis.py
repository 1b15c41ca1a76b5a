"""What one check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    level: Literal["ok", "warn", "FAIL"]
    """FAIL: with these settings, `run` would refuse, or get no flows."""
    subject: str
    seen: str
    fix: str = ""
