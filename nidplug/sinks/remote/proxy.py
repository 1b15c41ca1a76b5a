"""Which proxy, if any, lies on the way to an HTTP destination."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from nidplug.base.loopback import is_loopback
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote.address import Address
from nidplug.sinks.remote.tls import verifying_tls


def _is_exempt(address: Address, no_proxy: str) -> bool:
    """urllib knows NO_PROXY's names, but not its networks."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(address.host) in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(f"{address.host}:{address.port}", {"no": no_proxy}))


def proxy_for(address: Address, settings: Settings) -> httpx.Proxy | None:
    """Loopback is never proxied: only there may a token go without TLS, and a proxy's loopback is not ours."""
    variables = getproxies_environment()
    text = settings.proxy or variables.get(address.scheme, "none")
    if text.lower() == "none" or is_loopback(address.host) or _is_exempt(address, variables.get("no", "")):
        return None
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 1 << 16:
            tls = verifying_tls(settings.ca_file) if url.scheme == "https" else None
            return httpx.Proxy(url, ssl_context=tls)
    source = "--proxy" if settings.proxy else f"{address.scheme.upper()}_PROXY"
    # The URL is not repeated, since it may hold a password.
    raise OutputError(f"{source} must be http://HOST[:PORT] or https://HOST[:PORT]; or give --proxy none")
