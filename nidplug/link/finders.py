"""From the settings to the places where the engine meets Zeek."""

import logging
from collections.abc import Callable
from functools import partial

from nidplug.errors import LinkError
from nidplug.link.endpoints import Endpoints, PrivateSockets, find_zeekctl, read_keys, zeekctl_endpoints
from nidplug.settings import Settings

log = logging.getLogger(__name__)

Finder = Callable[[], Endpoints | PrivateSockets | None]
"""Asked again and again for a live Zeek's endpoints, since a deploy may change them."""


def zeek_finders(settings: Settings) -> dict[str, Finder]:
    """By the name under which a checkpoint keeps that sensor, since its endpoints may change."""
    subscribe, publish = settings.subscribe, settings.publish
    curve_dir, prefix = settings.curve_dir, settings.zeek_prefix
    if bool(subscribe) != bool(publish):
        raise LinkError("give both --subscribe and --publish")
    if subscribe and publish:
        given = Endpoints(subscribe, publish, read_keys(curve_dir) if curve_dir else ())
        return {"zeek": lambda: given}
    plain: dict[str, Finder] = {"zeek": partial(PrivateSockets, settings.live_port, settings.socket_dir)}
    if curve_dir:
        log.warning("--curve-dir is used only with --subscribe: a plain Zeek's sockets need no keys")
        return plain
    if prefix:
        if not (prefix / "etc/zeekctl.cfg").is_file():
            raise LinkError(f"{prefix} holds no etc/zeekctl.cfg")
        return {"zeekctl": partial(zeekctl_endpoints, prefix)}
    # Every Zeek comes with a zeekctl, so finding one doesn't mean that it is used.
    try:
        found = find_zeekctl()
    except PermissionError:  # the service's own user may be shut out of Zeek's folder
        found = None
    return plain | {"zeekctl": partial(zeekctl_endpoints, found)} if found else plain


def offline_sockets(settings: Settings) -> PrivateSockets | None:
    """Where runs of `zeek -r` find the engine, unless that is turned off."""
    number = settings.offline_port
    return PrivateSockets(number, settings.socket_dir, offline=True) if number else None
