"""The whole of `nidplug retrain`: train, compare, report, install."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nidplug.alerts.policy import Policy
from nidplug.errors import InputError, ModelError
from nidplug.flows import Flows, Records
from nidplug.judges.scorer import Scorer
from nidplug.model import BENIGN, Model
from nidplug_training import staging
from nidplug_training.beacons.adapt import adapt, read_examples
from nidplug_training.data.captures import Capture, count_classes
from nidplug_training.data.splits import TEST, TRAIN, split
from nidplug_training.fitting.from_captures import Trained, train_on_captures
from nidplug_training.judging.calibrate import alert_rates
from nidplug_training.judging.compare import outcome_of, tree_outcome
from nidplug_training.judging.metrics import setbacks
from nidplug_training.judging.on_site import OnSite, compare_on_site
from nidplug_training.judging.report import write_report
from nidplug_training.judging.review import Review
from nidplug_training.settings import Settings
from nidplug_training.simulation.corpus import simulate

log = logging.getLogger(__name__)

REPORT = "report.html"
_MOST_BACKGROUND = 200_000


@dataclass(frozen=True)
class Retrained:
    model: Model
    setbacks: list[str]
    installed: bool
    on_site: OnSite | None = None


@dataclass(frozen=True)
class Reviewed:
    """The logs behind the captures, and what a model makes of them."""

    reviews: Sequence[Review]
    scorer: Scorer
    policy: Policy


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


def _benign_flows(capture: Capture, part: int, latest: int | None = None) -> Capture:
    wanted = (capture.codes((BENIGN,)) == 0) & (split(capture) == part)
    if latest:
        wanted[np.flatnonzero(wanted)[:-latest]] = False
    return capture.select(wanted)


def backgrounds_of(captures: Sequence[Capture]) -> list[Records]:
    """Each capture's latest benign flows, for simulated scenes to play among.

    They come from the training part only, so that no held-out flow reaches a training window.
    """
    latest = (_benign_flows(capture, TRAIN, _MOST_BACKGROUND).records for capture in captures)
    return [records for records in latest if len(records) >= 50]


def _held_out_benign(captures: Sequence[Capture]) -> Iterator[Iterator[Flows]]:
    return (_benign_flows(capture, TEST).flows() for capture in captures)


def _with_calibration(model: Model, base: Model | None, current: Model | None) -> Model:
    """Keeps a threshold that `calibrate` raised. A lowered one rested on the old weights' scores."""
    old = next((m for m in (base, current) if m and "calibration" in m.training), None)
    if old is None:
        return model
    calibration = old.training["calibration"]
    again = f"run `nidplug calibrate --alerts-per-day {calibration['alerts_per_day']:g}` on the new model"
    if old is base and old.threshold >= model.threshold:
        log.warning("kept the calibrated threshold of %s. To check its budget, %s", old.threshold, again)
        return replace(model, threshold=old.threshold, training=model.training | {"calibration": calibration})
    log.warning("dropped the calibrated threshold of %s for %s: %s", old.threshold, model.threshold, again)
    return model


def _compare_and_report(
    trained: Trained, current: Model | None, real: Sequence[Capture], seed: int, on_site: OnSite | None
) -> tuple[Model, list[str]]:
    """Complete the folder with its figures and report. Returns the ways in which it is worse than `current`."""
    models = {"New": trained.model.write()} | ({"Current": current} if current else {})
    outcomes = {name: outcome_of(model, trained) for name, model in models.items()}
    outcomes["Tree baseline"] = tree_outcome(trained, seed)
    kinds = {"simulated" if kind else "logs": kind for kind in np.unique(trained.test.simulated).tolist()}
    figures = {name: outcomes["New"].figures(kind) for name, kind in kinds.items()}
    worse = on_site.setbacks if on_site else []
    worse += [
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
    write_report(model.folder / REPORT, model, outcomes, rates, worse, on_site)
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


def current_model(out: Path, base: Model | None, force: bool) -> Model | None:
    """The one that a new model is compared with. With `force`, one at `out` that is unusable is passed over."""
    try:
        model = Model.load(out) if staging.holds_model(out) else base
    except ModelError:
        if not force:
            raise
        return base
    return base if force and model and model.data_set else model


def retrain(
    captures: Sequence[Capture],
    out: Path,
    settings: Settings,
    base: Model | None = None,
    scenes: int = 0,
    force: bool = False,
    reviewed: Reviewed | None = None,
) -> Retrained:
    """Train a model, from `base` if given, and put it at `out` unless the one there is better.

    Simulated `scenes` are mixed with the captures' own benign hosts, and teach the built-in classes.
    `reviewed` logs teach the beacon model. A model that loses their alerts is refused even if `out` is new.
    """
    out = out.resolve()
    current = current_model(out, base, force)
    _require_classes(captures, adapting=bool(scenes or base))
    # Never the scenes that the base model learnt from, or its held-out figures would flatter.
    seed = settings.seed + (int(base.name[-8:], 16) << 32 if base else 0)
    backgrounds = backgrounds_of(captures)
    simulated = list(simulate(scenes, seed, backgrounds)) if scenes else []
    with staging.work_folder(out) as work:
        trained = train_on_captures([*captures, *simulated], settings, base, work)
        trained, on_site = replace(trained, model=_with_calibration(trained.model, base, current)), None
        if reviewed:
            reviews, policy = reviewed.reviews, reviewed.policy
            beacons = (base or Model.load()).beacons()
            adapt(beacons, read_examples(reviews, policy), trained.model.folder, settings.seed)
            if current:
                new = Scorer(trained.model.write(), "cpu")
                on_site = compare_on_site(reviews, reviewed.scorer, new, backgrounds, policy, seed)
        model, worse = _compare_and_report(trained, current, captures, settings.seed, on_site)
        guarded = not force and (staging.holds_model(out) or bool(on_site and on_site.setbacks))
        return replace(install_unless_worse(model, out, worse, guarded), on_site=on_site)
