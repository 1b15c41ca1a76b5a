import numpy as np

from nidplug.base.slots import digest
from nidplug.base.table import Table, claim, find, release


def test_a_key_keeps_its_own_row_until_it_is_released():
    table, keys = Table(1 << 12, np.dtype("i8")), digest(np.arange(500))
    rows, fresh = table.claim(keys)
    assert (fresh.all(), sorted(rows), len(table.used)) == (True, list(range(500)), 500)
    assert [find(table.index, key) for key in keys.tolist()] == rows.tolist()
    release(table.index, keys[7])
    assert find(table.index, keys[7]) == -1
    assert claim(table.index, keys[7]) == (rows[7], True)


def test_noise_evicts_noise():
    table, kept = Table(1 << 10, np.dtype("i8")), digest(np.arange(100))
    rows = table.claim(np.tile(kept, 2))[0][:100]
    table.claim(digest(np.arange(1000, 8000)))
    assert [find(table.index, key) for key in kept.tolist()] == rows.tolist()
    assert (len(table.used), table.evictions) == (1 << 10, 7100 - (1 << 10))


def test_growing_and_turning_the_ticks_back_keep_every_key_and_row():
    table, keys = Table(1 << 10, np.dtype("i8")), digest(np.arange(4320))
    for scale in (1, 2, 4, 8, 16):
        rows, _ = table.claim(some := keys[: 270 * scale])
        table.rows[rows] = some
        table.index[-1, 0, 0] += 1 << 32
        table.grow(2 * scale)
    rows, fresh = table.claim(keys)
    assert (fresh.sum(), len(table.rows)) == (0, 1 << 15)
    assert (table.rows[rows] == keys).all()
