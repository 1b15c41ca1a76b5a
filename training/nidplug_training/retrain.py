"""The whole of `nidplug retrain`: train, compare, report, install."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.errors import InputError
from nidplug.flows import Flows, Records
from nidplug.judges.scorer import Scorer
from nidplug.model import BENIGN, Model
from nidplug_training import staging
from nidplug_training.beacons.adapt import adapt
from nidplug_training.beacons.real import Examples
from nidplug_training.data.captures import Capture, count_classes
from nidplug_training.data.splits import TEST, TRAIN, split
from nidplug_training.fitting.from_captures import Trained, train_on_captures
from nidplug_training.judging.calibrate import alert_rates
from nidplug_training.judging.compare import outcome_of, tree_outcome
from nidplug_training.judging.metrics import setbacks
from nidplug_training.judging.report import write_report
from nidplug_training.settings import Settings
from nidplug_training.simulation.corpus import simulate

log = logging.getLogger(__name__)

REPORT = "report.html"


@dataclass(frozen=True)
class Retrained:
    model: Model
    setbacks: list[str]
    installed: bool


def _require_classes(captures: Sequence[Capture], adapting: bool) -> None:
    counts = count_classes(captures)
    if not counts:
        raise InputError(
            "no flow has a label. Add a `label` column, make one with `nidplug label`, "
            "or pass ordinary traffic as --benign"
        )
    unlabelled = sum(len(capture.labels) for capture in captures) - sum(counts.values())
    found = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    log.info(f"classes found: {found}; and {unlabelled:,} flows with no label, which give context only")
    if not adapting and (len(counts) == 1 or BENIGN not in counts):
        way = (
            "Pass the logs as --benign to adapt the built-in model"
            if BENIGN in counts
            else ("Add ordinary traffic with --benign, or fine-tune a model with --from")
        )
        raise InputError(
            f"the labels name only {', '.join(counts)}, so there is nothing to tell apart. {way}"
        )


def _benign_flows(capture: Capture, part: int) -> Capture:
    return capture.select((capture.codes((BENIGN,)) == 0) & (split(capture) == part))


def backgrounds_of(captures: Sequence[Capture]) -> list[Records]:
    """Each capture's latest benign flows, for simulated scenes to play among.

    They come from the training part only, so that no held-out flow reaches a training window.
    """
    rows = (_benign_flows(capture, TRAIN).records for capture in captures)
    return [records[-200_000:].copy() for records in rows if len(records) >= 50]


def _held_out_benign(captures: Sequence[Capture]) -> Iterator[Iterator[Flows]]:
    return (_benign_flows(capture, TEST).flows() for capture in captures)


def _compare_and_report(
    trained: Trained, current: Model | None, real: Sequence[Capture], seed: int
) -> tuple[Model, list[str]]:
    """Complete the folder with its figures and report. Returns the ways in which it is worse than `current`."""
    models = {"New": trained.model.write()} | ({"Current": current} if current else {})
    outcomes = {name: outcome_of(model, trained) for name, model in models.items()}
    outcomes["Tree baseline"] = tree_outcome(trained, seed)
    kinds = {"simulated" if kind else "logs": kind for kind in np.unique(trained.test.simulated).tolist()}
    figures = {name: outcomes["New"].figures(kind) for name, kind in kinds.items()}
    worse = [
        f"on held-out {'simulated flows' if kind else 'flows from the logs'}, {setback}"
        for name, kind in (kinds.items() if current else ())
        for setback in setbacks(figures[name], outcomes["Current"].figures(kind), lenient=kind)
    ]
    known = {name.casefold() for name in trained.model.classes}
    if current and (lost := [name for name in current.classes if name.casefold() not in known]):
        worse.append(f"it no longer knows {', '.join(lost)}; --from keeps a model's classes")
    model = replace(trained.model, metrics=figures | trained.model.metrics).write()
    rates = {
        name: alert_rates(Scorer(m, "cpu"), _held_out_benign(real), Policy()) for name, m in models.items()
    }
    write_report(model.folder / REPORT, model, outcomes, rates, worse)
    return model, worse


def install_unless_worse(model: Model, out: Path, worse: list[str], guarded: bool) -> Retrained:
    """Move a finished model to `out`, or beside it if it may not replace the one there."""
    if worse and guarded:
        return Retrained(
            replace(model, folder=staging.set_aside(model.folder, out, "rejected")), worse, False
        )
    if previous := staging.install(model.folder, out):
        log.info("the model that was at %s is now at %s", out, previous)
    return Retrained(replace(model, folder=out), worse, True)


def retrain(
    captures: Sequence[Capture],
    out: Path,
    settings: Settings,
    base: Model | None = None,
    scenes: int = 0,
    force: bool = False,
    looks: Examples | None = None,
) -> Retrained:
    """Train a model, from `base` if given, and put it at `out` unless the one there is better.

    Simulated `scenes` are mixed with the captures' own benign hosts, and teach the built-in classes.
    `looks` at the captures' conversations teach the beacon model.
    """
    out = out.resolve()
    guarded = staging.holds_model(out) and not force
    current = Model.load(out) if guarded else base
    _require_classes(captures, adapting=bool(scenes or base))
    # Never the scenes that the base model learnt from, or its held-out figures would flatter.
    seed = settings.seed + (int(base.name[-8:], 16) << 32 if base else 0)
    simulated = list(simulate(scenes, seed, backgrounds_of(captures))) if scenes else []
    with staging.work_folder(out) as work:
        trained = train_on_captures([*captures, *simulated], settings, base, work)
        if looks:
            adapt((base or Model.load()).beacons(), looks, trained.model.folder, settings.seed)
        model, worse = _compare_and_report(trained, current, captures, settings.seed)
        return install_unless_worse(model, out, worse, guarded)
