"""What one flow says by itself. Ports count only by kind, so the model can't learn a capture's own."""

import numpy as np
from numpy.typing import NDArray

from nidplug import flows
from nidplug.base.addresses import is_group, is_ipv4
from nidplug.base.jit import inlined, kernel
from nidplug.flows import ICMP, ICMP6, STATES, TCP, UDP, Record, Records

OUTCOMES = ("unanswered", "rejected", "completed", "left_open", "reset", "partial")
UNANSWERED, REJECTED, COMPLETED, LEFT_OPEN, RESET, PARTIAL = range(6)
_BY_STATE = {"S0": UNANSWERED, "SH": UNANSWERED, "RSTOS0": UNANSWERED, "REJ": REJECTED, "SF": COMPLETED}
_BY_STATE |= {"S1": LEFT_OPEN, "S2": LEFT_OPEN, "S3": LEFT_OPEN, "RSTO": RESET, "RSTR": RESET}
_OUTCOME = np.array([_BY_STATE.get(state, PARTIAL) for state in STATES], np.uint8)

# fmt: off
WEB_PORTS = (80, 443)
LOGIN_PORTS = (21, 22, 23, 110, 139, 143, 445, 993, 995, 1433, 1521, 3306, 3389, 5432, 5900, 5985, 5986)
# Name, time, address, discovery, logging and tunnel services: periodic by design, and often unanswered.
UPKEEP_PORTS = (
    53, 67, 68, 69, 111, 123, 137, 138, 161, 162, 500, 514, 546, 547, 1194, 1812, 1813, 1900, 2055, 3478,
    3544, 3702, 4500, 4789, 5060, 5351, 5353, 5355, 6343, 8125, 17500, 19302, 41641, 51820,
)
# Mail, directory, printing, push, messaging, monitoring and storage.
APPLICATION_PORTS = (
    25, 88, 135, 389, 465, 515, 548, 554, 587, 631, 636, 853, 873, 1883, 2049, 3128, 3260, 3268, 4070, 5044,
    5061, 5222, 5223, 5228, 5666, 5671, 5672, 5938, 6379, 6443, 6514, 7680, 8009, 8530, 8883, 9090, 9092,
    9100, 9200, 9997, 10050, 10051, 11211, 27017,
)
# fmt: on
PORT_KINDS = ("web", "login", "upkeep", "application", "unusual", "ephemeral")
WEB, TO_LOGIN, UPKEEP, APPLICATION, _UNUSUAL, _EPHEMERAL = range(6)
PORT_KIND = np.where(np.arange(65536) < 32768, _UNUSUAL, _EPHEMERAL).astype(np.uint8)
for _kind, _ports in enumerate((WEB_PORTS, LOGIN_PORTS, UPKEEP_PORTS, APPLICATION_PORTS)):
    PORT_KIND[list(_ports)] = _kind

NAMES = (
    *("tcp", "udp", "icmp", "icmp_request", "to_group", "from_service_port", "duration_ms"),
    *("orig_pkts", "resp_pkts", "orig_payload", "resp_payload", "orig_packet_size", "resp_packet_size"),
    *OUTCOMES,
    *("service_dns", "service_http", "service_tls", "service_login", "service_other"),
    *(f"port_{kind}" for kind in PORT_KINDS),
)
_OUTCOME_AT, _SERVICE_AT, _PORT_AT = map(NAMES.index, ("unanswered", "service_dns", "port_web"))
_MOST = 1e12  # beyond any real flow, and far from overflow


@inlined
def _payload(flow: Record, packets: float, ip_bytes: float, payload: float) -> float:
    """Zeek's comes from sequence numbers and can be absurd; the IP bytes were counted."""
    header = (20 if is_ipv4(flow["dst"]) else 40) + (20 if flow["proto"] == TCP else 8)
    room = max(ip_bytes - packets * header, 0)
    if np.isnan(payload):
        payload = 0 if flow["proto"] == TCP and room <= 40 * packets else room
    return min(payload, room, _MOST)


@inlined
def payloads(flow: Record) -> tuple[float, float]:
    """The bytes sent and received."""
    return (
        _payload(flow, flow["orig_pkts"], flow["orig_ip_bytes"], flow["orig_bytes"]),
        _payload(flow, flow["resp_pkts"], flow["resp_ip_bytes"], flow["resp_bytes"]),
    )


@inlined
def has_failed(flow: Record) -> bool:
    """As `failed`."""
    return bool(flow["resp_pkts"] == 0 or (flow["proto"] == TCP and _OUTCOME[flow["state"]] == REJECTED))


@kernel
def _describe(records: Records, port_kind: NDArray[np.uint8], out: NDArray[np.float32]) -> None:
    for row, flow in enumerate(records):
        proto, src_port = flow["proto"], flow["src_port"]
        icmp = proto in (ICMP, ICMP6)
        has_ports = proto in (TCP, UDP)
        out[0, row], out[1, row], out[2, row] = proto == TCP, proto == UDP, icmp
        out[3, row] = icmp and src_port in (8, 13, 17, 128)
        out[4, row] = is_group(flow["dst"], proto == UDP)
        out[5, row] = has_ports and (src_port < 1024 or port_kind[src_port] < _UNUSUAL)
        out[6, row] = min(flow["duration"] * 1000, _MOST)

        sides = ((flow["orig_pkts"], flow["orig_ip_bytes"]), (flow["resp_pkts"], flow["resp_ip_bytes"]))
        for side, (packets, ip_bytes) in enumerate(sides):
            out[7 + side, row] = min(packets, _MOST)
            out[11 + side, row] = min(ip_bytes / max(packets, 1), 1500)
        out[9, row], out[10, row] = payloads(flow)

        outcome = _OUTCOME[flow["state"]]
        if proto != TCP:
            outcome = COMPLETED if flow["resp_pkts"] else UNANSWERED
        out[_OUTCOME_AT + outcome, row] = 1
        if flow["service"] != flows.UNIDENTIFIED:
            out[_SERVICE_AT + flow["service"] - 1, row] = 1
        if has_ports:
            out[_PORT_AT + port_kind[flow["dst_port"]], row] = 1


def failed(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which flows were unanswered or refused, given their NAMES."""
    found: NDArray[np.bool_] = (values[NAMES.index("resp_pkts")] == 0) | (values[NAMES.index("rejected")] > 0)
    return found


def describe(records: Records, out: NDArray[np.float32]) -> None:
    """Write NAMES into `out` (features x flows)."""
    out[:] = 0
    _describe(records, PORT_KIND, out)
