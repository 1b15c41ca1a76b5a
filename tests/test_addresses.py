from ipaddress import ip_address, ip_network

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.base.addresses import parse_addresses, to_pair, within
from nidplug.base.arrays import string_buffers, strings

PIECES = st.lists(
    st.sampled_from([":", "::", ".", "0", "1", "01", "255", "256", "fFfF", "12345", "g", "1.2.3.4"])
)
SPELLINGS = st.ip_addresses().flatmap(lambda address: st.sampled_from([str(address), address.exploded]))


@settings(max_examples=1500)
@given(st.one_of(SPELLINGS, PIECES.map("".join), PIECES.map(":".join)))
def test_parsing_agrees_with_the_standard_library(text):
    pairs, invalid = np.zeros((1, 2), np.uint64), np.zeros(1, bool)
    parse_addresses(*string_buffers(strings([text])), pairs, invalid)
    try:
        expected = to_pair(ip_address(text)).tolist()
    except ValueError:
        expected = None
    assert (None if invalid[0] else pairs[0].tolist()) == expected


@given(st.ip_addresses(v=6), st.integers(1, 128), st.integers(0, 127))
def test_membership_agrees_with_the_standard_library(address, prefix, bit):
    network, other = ip_network((address, prefix), strict=False), type(address)(int(address) ^ 1 << bit)
    assert within(to_pair(other)[None], [network])[0] == (other in network)
