"""`nidplug calibrate`."""

import logging
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import click

from nidplug import beacon_model
from nidplug.alerts.policy import Policy
from nidplug.base.memory import keep_for_reuse
from nidplug.cli import SKIPPED_INPUT
from nidplug.cli.options import MODEL, PATH, SITE, with_settings
from nidplug.errors import InputError, OutputError
from nidplug.judges.scorer import Scorer
from nidplug.model import BUILT_IN, Model
from nidplug.names.table import INSTALLED
from nidplug.settings import Settings
from nidplug.sources.logs.read import find_logs
from nidplug.sources.logs.sensors import by_sensor
from nidplug.sources.reading import Reading
from nidplug_training import staging
from nidplug_training.judging.calibrate import alert_rates, exact_alerts
from nidplug_training.judging.replay import source_of

log = logging.getLogger(__name__)


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="LOGS...")
@click.option("--alerts-per-day", "budget", required=True, type=click.FloatRange(0), metavar="N")
@click.option(
    "--out", "target", type=PATH, metavar="MODEL", help="The folder to write. [default: --model itself]"
)
@with_settings(*SITE, *MODEL)
def command(
    inputs: tuple[Path, ...],
    budget: float,
    target: Path | None,
    settings: Settings,
) -> None:
    """Set a model's threshold so that these logs raise at most N alerts a day.

    It is lowered only if a day or more of logs shows that the budget will hold.
    """
    model = settings.model
    target = (target or model or BUILT_IN).resolve()
    if staging.holds_model(target) and model is None:
        model = target  # not the built-in one, which would displace it
    loaded = Model.load(model)
    policy, reading = Policy.of(settings, loaded.classes), Reading(loaded.needs_details, events=True)
    keep_for_reuse()
    sources = [source_of(logs, reading) for logs in by_sensor(find_logs(inputs, events=True)).values()]
    scorer, own = Scorer.of(loaded, settings), loaded.threshold
    rates = alert_rates(scorer, (source() for source in sources), policy)
    if not rates.days:
        raise InputError("the logs hold no flows")
    if rates.days < 1:
        log.warning("the logs cover only %.1f hours; a few days give a steadier threshold", rates.days * 24)
    exact: set[float] = set()
    while (chosen := rates.choose(own, budget)) is not None and chosen not in exact:
        rates.alerts[chosen] = exact_alerts(scorer, (source() for source in sources), policy, chosen)
        exact.add(chosen)
    click.echo("threshold  alerts  per day")
    for threshold, alerts in rates.alerts.items():
        marks = [mark for mark, marked in (("current", own), ("chosen", chosen)) if threshold == marked]
        click.echo(
            f"{threshold:<9}  {alerts:>6}  {rates.per_day(threshold):7.1f}  {', '.join(marks)}".rstrip()
        )
    if chosen is None:
        raise OutputError(
            f"no threshold from {own} up gets down to {budget:g} alerts a day. Look at them with `nidplug score`: "
            "put the expected ones on the allowlist, or mark them false and retrain"
        )
    lower = max((threshold for threshold in rates.alerts if threshold < chosen), default=None)
    if chosen <= own and lower and rates.per_day(lower) <= budget:
        log.warning(
            "the threshold goes no lower than %s: %s. Give more days of logs",
            chosen,
            rates.doubt(lower, budget),
        )

    noted = loaded.training | {"calibration": {"alerts_per_day": budget, "days": round(rates.days, 2)}}
    calibrated = replace(loaded, threshold=chosen, training=noted)
    with staging.work_folder(target) as work:
        # The built-in table of names and beacon model stay with the installation, and are upgraded with it.
        shared = (
            shutil.ignore_patterns(INSTALLED.name, beacon_model.FOLDER) if loaded.folder == BUILT_IN else None
        )
        shutil.copytree(loaded.folder, work / "model", False, shared, shutil.copyfile, dirs_exist_ok=True)
        (work / "model").chmod(work.stat().st_mode)  # the built-in one may be read-only
        if previous := staging.install(replace(calibrated, folder=work / "model").write().folder, target):
            log.info("the model that was at %s is now at %s", target, previous)
    click.echo(f"Model: {target}")
    if reading.skipped:
        sys.exit(SKIPPED_INPUT)
