"""The trainings behind the tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nidplug_training.settings import ARCHITECTURES, DUAL_ATTENTION, ENSEMBLE, GLT, PLAIN, Settings

SPLITS = NSL_KDD, OFFICIAL, UNSW_NB15, CIC = "nsl-kdd", "nsl-kdd-official", "unsw-nb15", "cic-ddos2019"
BASELINE = "XGBoost"
_PAPER_EPOCHS = {GLT: 40, DUAL_ATTENTION: 100, ENSEMBLE: 15}
_SWEEP = Settings(epochs=15)
# The first is under the papers' best. The second did best with whole attacks held out of KDDTrain+.
_FALSE_POSITIVES = {NSL_KDD: 0.002, OFFICIAL: 0.03}


@dataclass(frozen=True)
class Trial:
    split: str
    group: str
    """`baseline`, `paper`, `retrain` or `ablation`. Only `retrain` tunes its threshold and its vote."""
    name: str
    settings: Settings
    log1p: bool = True
    length: int = 1
    """Over 1, a row's window is the rows above it in the file, which can give its label away."""
    shuffled: bool = False
    """The rows are shuffled before windows are cut."""
    pieces: bool = False


def _as_published(split: str) -> Iterator[Trial]:
    for name, epochs in _PAPER_EPOCHS.items():
        settings = Settings("paper", epochs, architecture=name)
        if name != GLT:
            yield Trial(split, "paper", name, settings, log1p=False)
            continue
        if split in (NSL_KDD, UNSW_NB15):
            yield Trial(split, "paper", "glt, file order", settings, length=10)
        yield Trial(split, "paper", "glt, one row", settings)


def _from_retrain(split: str) -> Iterator[Trial]:
    commands = {"--trees": Settings(trees=True)}
    if share := _FALSE_POSITIVES.get(split):
        commands[f"--trees --false-positives {share}"] = Settings(trees=True, false_positives=share)
    commands |= {f"--arch {name}": Settings(architecture=name) for name in ARCHITECTURES}
    for name, settings in commands.items():
        yield Trial(split, "retrain", name, settings, pieces=settings.takes_pieces)


def _ablations() -> Iterator[Trial]:
    trial = Trial(UNSW_NB15, "ablation", "", _SWEEP)
    for alpha in (0, 0.1, 0.15, 0.2, 0.5, 1):
        yield replace(trial, name=f"glt, alpha {alpha}", settings=replace(_SWEEP, alpha=alpha))
    yield replace(trial, name="glt, no log1p", log1p=False)
    yield replace(trial, name="glt, with pieces", pieces=True)
    for length in (5, 10, 20):
        yield replace(trial, name=f"glt, window {length}, file order", length=length)
    yield replace(trial, name="glt, window 10, shuffled", length=10, shuffled=True)
    for loss in (ARCHITECTURES[DUAL_ATTENTION], PLAIN):
        settings = replace(_SWEEP, architecture=DUAL_ATTENTION, loss=loss)
        yield replace(trial, name=f"dual-attention, {loss}", settings=settings)
    settings = replace(_SWEEP, architecture=DUAL_ATTENTION)
    yield replace(trial, name="dual-attention, eql-v2, no log1p", settings=settings, log1p=False)


def plan(epochs: int | None, seed: int) -> list[Trial]:
    trials = [
        trial
        for split in SPLITS
        for trial in (
            Trial(split, "baseline", BASELINE, Settings()),
            *_as_published(split),
            *_from_retrain(split),
        )
    ]
    return [
        replace(trial, settings=replace(trial.settings, seed=seed, epochs=epochs or trial.settings.epochs))
        for trial in (*trials, *_ablations())
    ]
