"""Whether a file that is held open still has its name."""

import os
from pathlib import Path


def is_still_at(path: Path, opened: os.stat_result) -> bool:
    """False once it was deleted or renamed, or its folder was."""
    try:
        return os.path.samestat(path.stat(), opened)
    except (FileNotFoundError, NotADirectoryError):
        return False
