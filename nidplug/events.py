"""Events: what the logs beside conn.log tell. Every source makes the same record of them."""

import numpy as np
from numpy.typing import NDArray

from nidplug.base.slots import digest
from nidplug.flows import AGENT_BYTES, FINGERPRINT_BYTES, FLOW, NAME_BYTES

LOOKUP, HANDSHAKE, REQUEST, ATTEMPT = range(1, 5)
"""A row of dns.log; of ssl.log or quic.log; of http.log; and a login in any other log."""
LOGS = ("dns", "ssl", "quic", "http", "ssh", "ftp", "ntlm", "kerberos")
METHODS = ("", "GET", "POST", "CONNECT", "PUT", "HEAD", "OTHER")
NO_CODE = -1
UID_BYTES, MOST_ANSWERS = 40, 16

EVENT = np.dtype(
    [
        # Its time, ends, transport and segment, as its connection has them. For a request, the bytes are those of
        # the two bodies. local_orig and local_resp are -1, and the rest is zero.
        ("flow", FLOW),
        ("whole_name", "i8"),  # a digest of the name before it was cut, or 0
        ("path", "i8"),  # a digest of a request's URI up to any "?", or 0
        ("account", "i8"),  # a digest of the lower-cased user name, or 0
        ("answers", "u4", MOST_ANSWERS),  # `address_digests` of a lookup's first addresses, then zeros
        ("name_bytes", "u2"),  # before it was cut; an escaped byte counts as one
        ("answer_bytes", "u2"),  # the text of all of a lookup's answers
        ("code", "i2"),  # a lookup's rcode or a request's status; NO_CODE without a reply
        ("verb", "u2"),  # a lookup's qtype, or an index into METHODS
        ("depth", "u2"),  # a request's number in its connection, from 1
        ("port", "u2"),  # the one that a request's host or CONNECT target names, or 0
        ("failures", "u2"),  # refused logins; for a request, 1 if it had credentials and got a 401 or 407
        ("kind", "u1"),
        ("log", "u1"),  # an index into LOGS
        ("succeeded", "?"),  # a login was accepted
        ("proxied", "?"),  # a request for a proxy: CONNECT, or an absolute URI
        ("to_login", "?"),  # a request's path reads like a login form's
        ("is_address", "?"),  # the name is only an IP address, in text
        ("untrusted", "?"),  # the sensor found the certificate self-signed, or could not validate it
        # Text is UTF-8, padded with zeros.
        ("uid", "u1", UID_BYTES),
        ("name", "u1", NAME_BYTES),  # in lower case, without a port or a last dot; of a long one, the end
        ("agent", "u1", AGENT_BYTES),  # a request's user agent, or a certificate's issuer
        ("fingerprint", "u1", FINGERPRINT_BYTES),  # JA4, or else JA3
    ],
    align=True,
)


def address_digests(addresses: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Never 0."""
    return (digest(*addresses.T) | 1).astype(np.uint32)
