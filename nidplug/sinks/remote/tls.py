"""TLS towards a destination or a proxy. Verification can't be turned off."""

import ssl
from pathlib import Path

from nidplug.errors import OutputError
from nidplug.settings import Settings

# A server's complaints about us, as OpenSSL names them.
_CLIENT_REFUSALS = ("CERTIFICATE_REQUIRED", "ALERT_UNKNOWN_CA", "ALERT_BAD_CERTIFICATE", "ALERT_CERTIFICATE_")


def verifying_tls(ca_file: Path | None) -> ssl.SSLContext:
    """Checks the chain and the name. A CA file takes the place of the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise OutputError(f"can't read certificates in PEM from {ca_file}: {error.strerror}") from error
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def destination_tls(settings: Settings) -> ssl.SSLContext:
    """Verifies the server, and shows the client certificate to one that asks."""
    context, cert, key = verifying_tls(settings.ca_file), settings.client_cert, settings.client_key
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


def explain_tls(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        fix = "it must name this host, and come from the system's authorities or those in --ca-file"
        return f"certificate verify failed ({error.verify_message}): {fix}"
    if "WRONG_VERSION_NUMBER" in str(error):
        return "it does not speak TLS"
    if any(refusal in str(error) for refusal in _CLIENT_REFUSALS):
        return "it wants a client certificate that it trusts: check --client-cert"
    return str(error)
