import numpy as np

from nidplug.base.padded import padded
from nidplug.flows import NAME_BYTES
from nidplug.names.table import CDN, HOSTING, KNOWN, LOCAL, POPULAR, UNKNOWN, Names
from nidplug_training.names.examples import Examples
from nidplug_training.names.generators import simulate
from nidplug_training.names.network import train
from nidplug_training.names.table import name_arrays, range_arrays, suffix_flags


def test_the_recipe_makes_a_table_and_a_model_that_the_sensor_reads():
    flags = suffix_flags(["com", "*.ck", "!www.ck"], ["pages.com"], ["lan"])
    table = name_arrays(flags, ["www.big.com", "pages.com", "a.pages.com", "example.com"], ["m.small.com"])
    table |= range_arrays([(HOSTING, ["192.0.2.0/24"]), (CDN, ["192.0.2.128/25"])])
    words = [f"word{number}" for number in range(200)]
    assert simulate(40, words, seed=1) == simulate(40, words, seed=1)
    examples = Examples(simulate(400, words, seed=1), {"plain": ["bakery", "garage"] * 4000})
    names = Names(arrays=table | train(examples, examples))

    texts = ["x.big.com", "a.pages.com", "b.pages.com", "example.com", "small.com", "x.lan"]
    rows = padded([*texts, "bakery.com", "xq7vk2zrw9.com"], NAME_BYTES)
    described = names.describe(rows)
    assert described["standing"][:6].tolist() == [POPULAR, POPULAR, UNKNOWN, UNKNOWN, KNOWN, LOCAL]
    assert np.rint(names.generated(rows, described)[6:]).tolist() == [0, 1]
