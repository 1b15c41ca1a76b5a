"""`nidplug run`."""

import logging
import signal
import threading
from contextlib import ExitStack, closing
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import click

from nidplug.alerts.site import Site
from nidplug.cli.demo import SAMPLE
from nidplug.cli.finders import zeek_finders
from nidplug.cli.options import LINK, MODEL, OUTPUTS, settings
from nidplug.cli.outputs import open_files, open_outbox
from nidplug.detector import Detector
from nidplug.model import Model
from nidplug.scorer import Scorer
from nidplug.service.checkpoint import Checkpoint
from nidplug.service.drift import SamplingScorer
from nidplug.service.eve_socket import EveSocket
from nidplug.service.intake import Intake
from nidplug.service.loop import TICK_SECONDS, Chore, Service
from nidplug.service.pipeline import Pipeline
from nidplug.service.reload import Reloader, Stamps
from nidplug.service.watch import Watch
from nidplug.service.zeek_link import ZeekLink
from nidplug.sinks.folder import held_by_service
from nidplug.sinks.scores import ScoresFile
from nidplug.sources.logs import read_logs
from nidplug.sources.tally import Tally

log = logging.getLogger(__name__)

_SENDING_SECONDS = 5.0  # at exit; what is left goes at the next start


@click.command()
@settings(
    "out",
    "scores",
    "watch",
    "eve_socket",
    "local_nets",
    "allowlist",
    *MODEL,
    *LINK,
    "offline_port",
    "metrics_port",
    "checkpoint_seconds",
    *OUTPUTS,
)
def command(
    out: Path | None,
    scores: Path | None,
    watch: tuple[Path, ...],
    eve_socket: Path | None,
    local_nets: str | None,
    allowlist: Path | None,
    model: Path | None,
    engine: str,
    no_screen: bool,
    subscribe: str | None,
    publish: str | None,
    curve_dir: Path | None,
    zeek_prefix: Path | None,
    live_port: int,
    offline_port: int,
    metrics_port: int | None,
    checkpoint_seconds: float,
    **outputs: Any,
) -> None:
    """Score a running sensor's flows and raise its alerts.

    By itself it joins a plain Zeek, a zeekctl installation and any run of `zeek -r` on this machine,
    and sends the alerts back as notices. With --watch or --eve-socket it reads logs instead.
    Either side may start first. Stop it with Ctrl-C or SIGTERM.
    """
    finders = zeek_finders(subscribe, publish, curve_dir, zeek_prefix, live_port)
    watched = Stamps.of(model, allowlist)
    make_scorer = partial(SamplingScorer if metrics_port else Scorer, engine=engine, screen=not no_screen)
    scorer = make_scorer(Model.load(model))
    site = Site.configured(local_nets, allowlist, scorer.model.classes)
    # Compiling the kernels takes seconds on a first run, and no live flow should wait for that.
    if not scorer.model.needs_details:  # the sample has only the usual columns
        Detector(copy(scorer)).process(next(read_logs([SAMPLE], Tally())))  # a copy, so it isn't counted
    with ExitStack() as stack:
        if out:
            stack.enter_context(held_by_service(out))
        scores_file = stack.enter_context(closing(ScoresFile(scores, append=True))) if scores else None
        sinks = open_files(out, outputs)
        if outbox := stack.enter_context(open_outbox(out, outputs, _SENDING_SECONDS)):
            sinks.append(outbox)
            if not out:
                log.warning("without --out, alerts that wait to be sent won't survive a restart")
        pipeline = Pipeline(scorer, site, sinks, Checkpoint(out), scores_file)
        if metrics_port:
            from nidplug.service.monitor import monitor  # slow to import

            stack.enter_context(monitor(metrics_port, pipeline, outbox))
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        reloader = Reloader(pipeline, watched, make_scorer)
        intakes: list[Intake] = [Watch(pipeline, path) for path in dict.fromkeys(watch)]
        if eve_socket:
            intakes.append(EveSocket(pipeline, eve_socket))
        linked = not intakes or subscribe or zeek_prefix
        pipeline.checkpoint.keep_only(finders if linked else ())  # the others have taken theirs
        if linked:
            intakes.append(ZeekLink(pipeline, finders, offline_port))
        Service(pipeline, intakes, [Chore(TICK_SECONDS, reloader.check)], checkpoint_seconds).run(stop)
