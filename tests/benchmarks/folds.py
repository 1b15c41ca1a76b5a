"""For each group of networks, a model that has not seen them: python -m tests.benchmarks.folds DATA DIR"""

import shutil
import sys
from pathlib import Path

from nidplug import beacon_model
from nidplug.model import BUILT_IN
from nidplug_training.beacons import recipe
from nidplug_training.beacons.fit import fit, write
from tests.benchmarks.sites import fold_of, read_sites


def main(data, out):
    sites = read_sites(data)
    for fold in sorted({fold_of(site.network) for site in sites}):
        folder = Path(out, str(fold))
        shutil.copytree(BUILT_IN, folder, dirs_exist_ok=True)
        examples = recipe.examples_of(site for site in sites if fold_of(site.network) != fold)
        write(fit(examples, recipe.SIMULATED, recipe.EPOCHS), folder / beacon_model.FOLDER, examples)


if __name__ == "__main__":
    main(*sys.argv[1:])
