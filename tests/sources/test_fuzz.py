"""Damaged logs give flows or a refusal, never a crash or a NaN."""

import gzip
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nidplug.errors import InputError
from nidplug.features.stream import CAPACITIES, FeatureStream
from nidplug.sources.logs.read import read_logs
from nidplug.sources.reading import Reading
from tests.sources.test_forms import EVE_FORMS
from tests.sources.test_forms import FORMS as EXPORTS
from tests.sources.test_logs import FORMS, ROWS
from tests.support.logs import save, tsv
from tests.support.suricata import eve_flow

SAMPLES = {
    name: FORMS[name] for name in ("json", "json in ISO 8601", "csv", "a spreadsheet's", "zstd", "parquet")
}
SAMPLES |= {
    "tsv": tsv(ROWS),
    "gzip": gzip.compress(tsv(ROWS).encode(), mtime=0),
    "eve": eve_flow(1) + eve_flow(2),
}
EXPORTED = [
    *(EXPORTS[name] for name in ("Splunk's CSV", "Filebeat in hits", "Kibana's dates")),
    EVE_FORMS["Filebeat"],
]
JUNK = st.one_of(
    st.binary(max_size=3),
    st.sampled_from(
        [b"\n", b"\r", b"\t", b'"', b"#", b"-", b"{", b"[", b"null", b"nan", b"e999", b"9" * 30, b"\n#fields"]
    ),
)


EDITS = st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 6), JUNK), min_size=1, max_size=4)


@pytest.mark.parametrize("sample", SAMPLES)
@settings(max_examples=100)
@given(edits=EDITS, detailed=st.booleans())
def test_damaged_logs(sample, edits, detailed, tmp_path_factory):
    read_damaged(SAMPLES[sample], edits, detailed, tmp_path_factory)


@settings(max_examples=40)
@given(st.sampled_from(EXPORTED), EDITS, st.booleans())
def test_damaged_exports(tmp_path_factory, export, edits, detailed):
    read_damaged(export, edits, detailed, tmp_path_factory)


def read_damaged(sample, edits, detailed, tmp_path_factory):
    data = bytearray(sample.encode() if isinstance(sample, str) else sample)
    for place, length, junk in edits:
        data[(at := place * 7919 % len(data)) : at + length] = junk
    with suppress(InputError):
        for flows in read_logs(
            [save(tmp_path_factory.getbasetemp() / "fuzzed", bytes(data))], Reading(details=detailed)
        ):
            assert all(flows.uids.to_pylist())
            assert np.isfinite(
                FeatureStream(dict.fromkeys(CAPACITIES, 8)).extract(flows.records).values
            ).all()
