"""Takes out of Suricata's counts what Zeek's would not hold: the link layer, and ICMP errors."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidplug.base.arrays import codes_of, to_numpy
from nidplug.sources.logs.blocks import Block
from nidplug.sources.logs.json_lines import read_text

_ETHERNET, _TAG = 14, 4
_ERROR_HEADERS, _LEAST_ERROR, _MOST_ERROR = 28, 56, 576  # IP bytes of an ICMP error, which quotes its cause


def _is_before_suricata_7(eve: dict[str, pa.Array]) -> NDArray[np.bool_]:
    """No record names its version, but until then a flow's id ended in the low bits of its start."""
    seconds, micros = np.divmod(to_numpy(eve["flow.start"], np.int64) // 1000, 10**6)
    ids = to_numpy(eve["flow_id"], np.uint64).view(np.int64)
    is_old: NDArray[np.bool_] = ids & 0x7FFF_FFFF == (seconds & 0x7FFF) << 16 | micros & 0xFFFF
    return is_old


def link_bytes(eve: dict[str, pa.Array], block: Block) -> NDArray[np.int32]:
    """The bytes below IP that Suricata counted for each frame of a flow.

    Live, Linux strips the outer VLAN tag. Suricata puts it back before counting, but only from version 7.
    """
    tags = np.diff(to_numpy(eve["vlan"].offsets, np.int32))
    if tags.any() and (is_old := (tags > 0) & _is_before_suricata_7(eve)).any():
        interfaces = read_text(block, "in_iface")
        tags = tags - (is_old & (codes_of(interfaces, bool) > 0))
    found: NDArray[np.int32] = _ETHERNET + _TAG * tags
    return found


def drew_only_errors(eve: dict[str, pa.Array], sizes: list[NDArray[np.float64]]) -> NDArray[np.bool_]:
    """Which flows stayed new though packets came back: Suricata files an ICMP "unreachable" as a reply.

    `sizes` are the mean IP bytes of a packet to the server and to the client.
    """
    is_new = codes_of(eve["flow.state"], lambda state: state == "new") > 0
    sent, received = sizes
    # A stray answer is filed as the server's even if it came first, and then the error is the client's.
    is_stray = (received > _MOST_ERROR) | ((sent == received + _ERROR_HEADERS) & (received > _LEAST_ERROR))
    is_stray |= (sent == _LEAST_ERROR) & (received > _LEAST_ERROR + _ERROR_HEADERS)
    found: NDArray[np.bool_] = is_new & (sent > 0) & (received >= _LEAST_ERROR) & ~is_stray
    return found
