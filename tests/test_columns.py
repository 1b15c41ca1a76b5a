"""The kernels that move many bytes at once, against plain numpy and Python."""

import numpy as np
import pytest

from nidplug.base.arrays import apart
from nidplug.base.padded import keys_of, padded, unpadded
from nidplug.events import EVENT
from nidplug.features.scaling import Scaling
from nidplug.flows import NAME_BYTES


@pytest.mark.parametrize("features", [1, 7, 8, 9, 90])
@pytest.mark.parametrize("flows", [0, 1, 7, 8, 17, 1024])
def test_scaling_is_log1p_and_min_max_at_any_shape(features, flows):
    rng = np.random.default_rng(features + flows)
    values = rng.exponential(100, (features, flows)).astype(np.float32)
    low, high = rng.uniform(0, 3, features), rng.uniform(4, 6, features)
    expected = ((np.log1p(values.T) - low) / (high - low)).clip(0, 1)
    np.testing.assert_allclose(Scaling(tuple(low), tuple(high)).apply(values), expected, atol=2e-6)


def test_texts_come_back_from_a_field_and_only_equal_ones_share_a_key():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab"), size)) for size in (0, NAME_BYTES, *rng.integers(0, 20, 2000))]
    events = np.zeros(len(texts), EVENT)
    events["name"], events["agent"] = padded(texts, NAME_BYTES), 1
    for column in (events["name"], apart(events, "name")):
        assert unpadded(column).to_pylist() == texts
        keys = keys_of(column).tolist()
        assert len(set(keys)) == len(set(texts)) == len(set(zip(keys, texts, strict=True)))
        assert keys[0] == 0
