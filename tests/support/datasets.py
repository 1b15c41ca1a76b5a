"""Made-up rows in the forms of the published data sets."""

import numpy as np

from nidplug.features.classic import nsl_kdd

_ATTACKS = {"normal": ("http", "SF", 1), "neptune": ("private", "S0", 400), "satan": ("other", "REJ", 30)}


def kdd_row(label, **values):
    row = dict.fromkeys(nsl_kdd.NAMES, 0) | {"protocol_type": "tcp", "service": "http", "flag": "SF"} | values
    return ",".join(map(str, [*row.values(), label, 21])) + "\n"


def kdd_file(path, count=600, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for label in rng.choice(list(_ATTACKS), count):
        service, flag, busy = _ATTACKS[label]
        size = rng.integers(100, 900) * (flag == "SF")
        rows.append(kdd_row(label, service=service, flag=flag, count=busy + rng.integers(9), src_bytes=size))
    path.write_text("".join(rows))
    return path
