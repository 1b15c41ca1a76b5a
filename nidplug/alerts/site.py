"""Inside and outside. The model never sees them; they decide how flagged flows become alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nidplug.alerts.allowlist import read_allowlist
from nidplug.alerts.rules import Rule
from nidplug.base.addresses import Network, within
from nidplug.errors import InputError

PRIVATE = tuple(
    map(
        ip_network,
        (
            *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8"),
            *("169.254.0.0/16", "::1/128", "fc00::/7", "fe80::/10"),
        ),
    )
)


@dataclass
class Site:
    local_nets: tuple[Network, ...] = ()
    """If empty, the sensor's own flags decide, and where it sets none, the private ranges."""
    allowlist: tuple[Rule, ...] = ()

    @classmethod
    def configured(cls, local_nets: str | None, allowlist: Path | None, classes: Sequence[str]) -> Self:
        try:
            nets = tuple(
                ip_network(net, strict=False) for net in (local_nets or "").replace(",", " ").split()
            )
        except ValueError as error:
            raise InputError(f"local_nets: {error}") from error
        return cls(nets, read_allowlist(allowlist, classes) if allowlist else ())

    def inside(self, addresses: NDArray[np.uint64], flags: NDArray[np.int8]) -> NDArray[np.bool_]:
        if self.local_nets:
            return within(addresses, self.local_nets)
        return flags > 0 if (flags >= 0).all() else np.where(flags < 0, within(addresses, PRIVATE), flags > 0)
