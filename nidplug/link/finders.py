"""From the settings to the places where a live Zeek may be."""

from collections.abc import Callable
from functools import partial

from nidplug.errors import LinkError
from nidplug.link.endpoints import Endpoints, find_zeekctl, plain_zeek, read_keys, zeekctl_endpoints
from nidplug.settings import Settings

Finder = Callable[[], Endpoints | None]
"""Asked again and again for a live Zeek's endpoints, since a deploy may change them."""


def zeek_finders(settings: Settings) -> dict[str, Finder]:
    """By the name under which a checkpoint keeps that sensor, since its endpoints may change."""
    subscribe, publish = settings.subscribe, settings.publish
    curve_dir, prefix = settings.curve_dir, settings.zeek_prefix
    if bool(subscribe) != bool(publish):
        raise LinkError("give both --subscribe and --publish")
    keys = read_keys(curve_dir) if curve_dir else ()
    given = (
        Endpoints(subscribe, publish, keys) if subscribe and publish else plain_zeek(settings.live_port, keys)
    )
    if subscribe or curve_dir:
        return {"zeek": lambda: given}
    if prefix:
        if not (prefix / "etc/zeekctl.cfg").is_file():
            raise LinkError(f"{prefix} holds no etc/zeekctl.cfg")
        return {"zeekctl": partial(zeekctl_endpoints, prefix)}
    # Every Zeek comes with a zeekctl, so finding one doesn't mean that it is used.
    try:
        found = find_zeekctl()
    except PermissionError:  # the service's own user may be shut out of Zeek's folder
        found = None
    return {"zeek": lambda: given, **({"zeekctl": partial(zeekctl_endpoints, found)} if found else {})}
