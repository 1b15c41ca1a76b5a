"""A machine-learning intrusion detector for Zeek and Suricata sensors."""

import importlib
from typing import TYPE_CHECKING, Any

from nidplug.errors import InputError, ModelError, NidplugError

if TYPE_CHECKING:
    from nidplug.alerts.alert import Alert, Peer
    from nidplug.api import Hunt, LoadedModel, Scored, Stream, hunt, load

__all__ = [
    "Alert",
    "Hunt",
    "InputError",
    "LoadedModel",
    "ModelError",
    "NidplugError",
    "Peer",
    "Scored",
    "Stream",
    "hunt",
    "load",
]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'nidplug' has no attribute {name!r}")
    module = "nidplug.alerts.alert" if name in ("Alert", "Peer") else "nidplug.api"
    return getattr(importlib.import_module(module), name)
