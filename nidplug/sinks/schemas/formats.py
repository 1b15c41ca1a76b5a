"""The schemas by their names in `send_format`."""

from collections.abc import Callable
from typing import Any

from nidplug.alerts.alert import Alert
from nidplug.sinks.schemas.ecs import to_ecs
from nidplug.sinks.schemas.ocsf import to_ocsf

SCHEMAS: dict[str, Callable[[Alert], dict[str, Any]]] = {
    "nidplug": Alert.to_json,
    "ecs": to_ecs,
    "ocsf": to_ocsf,
}
