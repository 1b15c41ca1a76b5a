"""TLS towards a destination or a proxy. Verification can't be turned off."""

import hashlib
import re
import ssl
from pathlib import Path
from typing import Any

from nidplug.errors import OutputError
from nidplug.settings import Settings

# A server's complaints about us, as OpenSSL names them.
_CLIENT_REFUSALS = ("CERTIFICATE_REQUIRED", "ALERT_UNKNOWN_CA", "ALERT_BAD_CERTIFICATE", "ALERT_CERTIFICATE_")
_WRONG_NAME = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH


class _WrongCertificate(ssl.SSLError):
    """Its argument is the fingerprint of the one that was shown."""


def _require_pinned(connection: ssl.SSLSocket | ssl.SSLObject) -> None:
    assert isinstance(connection.context, _Context)
    shown = hashlib.sha256(connection.getpeercert(binary_form=True) or b"").digest()
    if shown != connection.context.pin:
        raise _WrongCertificate(shown.hex(":").upper())


class _PinnedSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        _require_pinned(self)


class _PinnedObject(ssl.SSLObject):
    """For TLS inside a proxy's TLS."""

    def do_handshake(self) -> None:
        super().do_handshake()
        _require_pinned(self)


class _Context(ssl.SSLContext):
    """Holds whom to expect, so that it applies on every route: httpx can't be told a name for a proxy's tunnel."""

    name: str | None = None
    pin: bytes | None = None

    def _named(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"server_hostname": self.name} if self.name else options

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        return super().wrap_socket(*args, **self._named(options))

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        return super().wrap_bio(*args, **self._named(options))

    def accept_only(self, pin: bytes) -> None:
        """The fingerprint takes the place of the chain and the name. A handshake ends with its check."""
        self.pin, self.sslsocket_class, self.sslobject_class = pin, _PinnedSocket, _PinnedObject
        self.check_hostname, self.verify_mode = False, ssl.CERT_NONE


def verifying_tls(ca_file: Path | None) -> _Context:
    """Checks the chain and the name. A CA file takes the place of the system's authorities.

    Not Python's default context: since 3.13 that also refuses an authority without a key usage, as Elasticsearch's.
    """
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate may be the one that is trusted
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
        else:
            context.load_default_certs()
    except OSError as error:
        raise OutputError(f"can't read certificates in PEM from {ca_file}: {error.strerror}") from error
    return context


def _expect(context: _Context, destination: str, settings: Settings) -> None:
    name, pin = settings.certificate_of(destination)
    if name and pin:
        raise OutputError(f"give --{destination}-cert-name or --{destination}-cert-pin, not both")
    # OpenSSL would take a leading dot for any name under it.
    if name and not re.fullmatch(r"(?:[\w:-]{1,63}\.)*[\w:-]{1,63}", name, re.ASCII):
        raise OutputError(f"--{destination}-cert-name must be one name, such as siem.example.org")
    context.name = name
    if pin:
        digits = pin.rpartition("=")[2].replace(":", "").strip()  # openssl's whole line will do
        if not re.fullmatch(r"[0-9A-Fa-f]{64}", digits):
            raise OutputError(
                f"--{destination}-cert-pin must be a SHA-256 fingerprint, "
                "as from `openssl x509 -noout -fingerprint -sha256 -in CERTIFICATE`"
            )
        context.accept_only(bytes.fromhex(digits))


def destination_tls(destination: str, settings: Settings, is_encrypted: bool) -> ssl.SSLContext | None:
    """Verifies the server, and shows the client certificate to one that asks."""
    if not is_encrypted:
        if any(settings.certificate_of(destination)):
            raise OutputError(f"--{destination} has no TLS, so its certificate can't be named or pinned")
        return None
    context, cert, key = verifying_tls(settings.ca_file), settings.client_cert, settings.client_key
    _expect(context, destination, settings)
    if cert:
        try:
            context.load_cert_chain(cert, key, password="")  # or OpenSSL would ask at the terminal
        except OSError as error:
            raise OutputError(
                f"can't use the client certificate {cert} with the key in {key or cert} ({error.strerror}): "
                "they must be a pair, in PEM, with no passphrase"
            ) from error
    elif key:
        raise OutputError("--client-key needs --client-cert")
    return context


def _cure(error: ssl.SSLCertVerificationError, destination: str | None) -> str:
    if not destination:
        return "the proxy's must name its host, and come from the system's authorities or those in --ca-file"
    pin = f"pin it with --{destination}-cert-pin SHA256"
    if error.verify_code in _WRONG_NAME:
        stock = " (a stock Splunk's is SplunkServerDefaultCert)" if destination == "splunk" else ""
        return f"give the name that it has{stock} as --{destination}-cert-name, or {pin}"
    return f"it must be valid, and from the system's authorities or those in --ca-file; or {pin}"


def explain_tls(error: ssl.SSLError, destination: str | None) -> str:
    """`destination` is None for a proxy."""
    if isinstance(error, _WrongCertificate):
        return f"certificate verify failed (its fingerprint is {error.args[0]}): --{destination}-cert-pin has another"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"certificate verify failed ({error.verify_message}): {_cure(error, destination)}"
    if "WRONG_VERSION_NUMBER" in str(error):
        return "it does not speak TLS"
    if any(refusal in str(error) for refusal in _CLIENT_REFUSALS):
        return "it wants a client certificate that it trusts: check --client-cert"
    return str(error)
