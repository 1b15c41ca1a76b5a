"""The recipe of names.npz: python -m nidplug_training.names DATA OUT

It needs the extras `train` and `lists`. DATA holds, under names/, the two files that docs/names.md lists.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from nidplug.base.files import replacing
from nidplug.base.padded import padded
from nidplug.flows import NAME_BYTES
from nidplug.names.table import Names
from nidplug_training.names.examples import LABELLED, UNPOPULAR, gather
from nidplug_training.names.network import train
from nidplug_training.names.table import build_table


def main(data: Path, out: Path) -> None:
    if not all(map(find_spec, ("publicsuffixlist", "pymispwarninglists", "wordninja"))):
        raise SystemExit("the lists are not installed: pip install '.[lists]'")
    for path in (data / "names" / LABELLED, data / "names" / UNPOPULAR, out.parent):
        if not path.exists():
            raise SystemExit(f"{path} is missing")
    torch.set_num_threads(1)  # sums in one order, for the same file every time
    table = build_table()
    examples, validation = gather(data / "names", Names(arrays=table))
    arrays = {**table, **train(examples, validation)}
    with replacing(out) as staged, staged.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]

    names = Names(arrays=arrays)
    print("| Validation | Labels | Mean probability | Over 0.5 |")
    for source, labels in (validation.generated | validation.ordinary).items():
        texts = padded(labels, NAME_BYTES)
        found = names.generated(texts, names.describe(texts))
        print(f"| {source} | {len(labels):,} | {found.mean():.2f} | {np.mean(found > 0.5):.1%} |")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
