"""Posts to one server.

It uses httpx's transport alone. The client above that would log each URL, which may be a secret, keep cookies,
and inflate an answer past any bound.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpcore
import httpx

from nidplug.base.loopback import is_loopback
from nidplug.errors import OutputError
from nidplug.settings import Settings
from nidplug.sinks.remote import REFUSAL_SECONDS, TIMEOUT_SECONDS, TooSlow, Unavailable
from nidplug.sinks.remote.address import Address, explain
from nidplug.sinks.remote.answer import Answer
from nidplug.sinks.remote.deadline import Deadline
from nidplug.sinks.remote.proxy import proxy_for
from nidplug.sinks.remote.tls import destination_tls
from nidplug.sinks.remote.tokens import Token

REQUEST_SECONDS = 30.0
_MOST_BYTES = 4 << 20
_HEADERS = {"User-Agent": "nidplug", "Accept-Encoding": "identity"}


class _Connected(Exception):
    """Ends a probe just before its request."""


def _explain(error: httpx.TransportError, destination: str | None) -> str:
    """The error's own text is left out, since it may quote either side."""
    if isinstance(error, httpx.ProxyError):
        return f"the proxy answered HTTP {str(error)[:3]}"
    for cause in error.__cause__.args if error.__cause__ else ():
        if isinstance(cause, OSError):
            return explain(cause, destination)
    return f"no HTTP answer ({type(error).__name__})"


class HttpClient:
    def __init__(self, name: str, settings: Settings, authorization: Callable[[str], str]) -> None:
        """`name` is the destination's setting. `authorization` makes that header's value from the token."""
        self.address = address = Address.parse(name, settings)
        self._tls = destination_tls(name, settings, address.is_encrypted)
        self.token = Token(name, getattr(settings, f"{name}_token_file"))
        self._name, self._authorization = name, authorization
        try:
            self._origin = httpx.URL(scheme=address.scheme, host=address.host, port=address.port)
        except httpx.InvalidURL:
            raise OutputError(f"--{name} has no valid host") from None
        self._read_token()
        self.proxy = proxy_for(address, settings)

    def __str__(self) -> str:
        via = f" through the proxy {self.proxy.url.netloc.decode()}" if self.proxy else ""
        return f"{self.address}{via}"

    def _read_token(self) -> str | None:
        token = self.token.read()
        if token and not self._tls and not is_loopback(self.address.host):
            raise OutputError(f"--{self._name} would send its token in the clear: use https://")
        return token

    @contextmanager
    def _exchange(self, request: httpx.Request, connect_only: bool = False) -> Iterator[httpx.Response]:
        """Alerts are rare, so each batch has a connection of its own, and none can go stale."""
        deadline, streams = Deadline(REQUEST_SECONDS), []

        def trace(event: str, info: dict[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                streams.append(info["return_value"])
                if len(streams) == 1:
                    deadline.watch(streams[0].get_extra_info("socket"))
            elif (
                connect_only
                and event.endswith("send_request_headers.started")
                and info["request"].method != b"CONNECT"
            ):
                with suppress(httpcore.ReadTimeout):
                    streams[-1].read(1, REFUSAL_SECONDS)
                    raise Unavailable(f"{self} hung up or spoke first, which an HTTP server doesn't")
                raise _Connected

        request.extensions = {"timeout": httpx.Timeout(TIMEOUT_SECONDS).as_dict(), "trace": trace}
        # Without TLS, `True` would load the system's authorities for nothing. False never applies to https://.
        transport = httpx.HTTPTransport(verify=self._tls or False, proxy=self.proxy)
        try:
            with deadline, transport, closing(transport.handle_request(request)) as response:
                yield response
        except httpx.TransportError as error:
            if not deadline.has_passed:
                kind = TooSlow if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout) else Unavailable
                # A proxy's own TLS would be the second stream.
                is_at_proxy = self.proxy and self.proxy.ssl_context and len(streams) < 2
                raise kind(f"{self}: {_explain(error, None if is_at_proxy else self._name)}") from None
        if deadline.has_passed:  # with no error too, since an answer may end where its connection does
            raise TooSlow(f"{self}: no whole answer in {REQUEST_SECONDS:g} s")

    def probe(self) -> None:
        """Goes the way of a request, through the proxy and TLS, and sends none. Raises Unavailable."""
        with suppress(_Connected), self._exchange(httpx.Request("HEAD", self._origin), connect_only=True):
            pass

    def post(self, path: str, content_type: str, body: str) -> Answer:
        address, headers = self.address, _HEADERS | {"Content-Type": content_type}
        secrets = [address.path.strip("/"), address.query]
        if token := self._read_token():
            headers["Authorization"] = self._authorization(token)
            secrets += [headers["Authorization"].partition(" ")[2], token, token.partition(":")[2]]
        if self.proxy and self.proxy.auth:
            secrets.append(self.proxy.auth[1])
        url = self._origin.copy_with(path=path, query=address.query.encode() or None)
        content = bytearray()
        request = httpx.Request("POST", url, headers=headers, content=body)
        # Many servers end a body by dropping the connection. One that was cut short won't parse.
        with self._exchange(request) as response, suppress(httpx.ReadError):
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > _MOST_BYTES:
                    break
        return Answer.parse(response, content, secrets)
