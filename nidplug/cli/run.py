"""`nidplug run`."""

import logging
import signal
import threading
from contextlib import ExitStack, closing
from copy import copy
from functools import partial

import click

from nidplug.alerts.site import Site
from nidplug.cli.demo import SAMPLE
from nidplug.cli.options import SERVICE, with_settings
from nidplug.detector import Detector
from nidplug.judges.scorer import Scorer
from nidplug.link.finders import zeek_finders
from nidplug.model import Model
from nidplug.service.intakes.eve_socket import EveSocket
from nidplug.service.intakes.intake import Intake
from nidplug.service.intakes.watch import Watch
from nidplug.service.intakes.zeek_link import ZeekLink
from nidplug.service.loop import TICK_SECONDS, Chore, Service
from nidplug.service.monitoring.drift import SamplingScorer
from nidplug.service.pipeline import Pipeline
from nidplug.service.reload import Reloader, Stamps
from nidplug.service.state.checkpoint import Checkpoint
from nidplug.settings import Settings
from nidplug.sinks.files.folder import held_by_service
from nidplug.sinks.files.scores import ScoresFile
from nidplug.sinks.outputs import open_files, open_outbox
from nidplug.sources.logs.read import read_logs
from nidplug.sources.reading import Reading

log = logging.getLogger(__name__)

_SENDING_SECONDS = 5.0  # at exit; what is left goes at the next start


@click.command()
@with_settings(*SERVICE)
def command(settings: Settings) -> None:
    """Score a running sensor's flows and raise its alerts.

    By itself it joins a plain Zeek, a zeekctl installation and any run of `zeek -r` on this machine,
    and sends the alerts back as notices. With --watch or --eve-socket it reads logs instead.
    Either side may start first. Stop it with Ctrl-C or SIGTERM.
    """
    finders = zeek_finders(settings)
    out, scores, model, allowlist = settings.out, settings.scores, settings.model, settings.allowlist
    metrics_port, eve_socket = settings.metrics_port, settings.eve_socket
    watched = Stamps.of(model, allowlist)
    make_scorer = partial(
        SamplingScorer if metrics_port else Scorer, engine=settings.engine, screen=not settings.no_screen
    )
    scorer = make_scorer(Model.load(model))
    site = Site.configured(settings.local_nets, allowlist, scorer.model.classes)
    # Compiling the kernels takes seconds on a first run, and no live flow should wait for that.
    if not scorer.model.needs_details:  # the sample has only the usual columns
        Detector(copy(scorer)).process(next(read_logs([SAMPLE], Reading())))  # a copy, so it isn't counted
    with ExitStack() as stack:
        if out:
            stack.enter_context(held_by_service(out))
        scores_file = stack.enter_context(closing(ScoresFile(scores, append=True))) if scores else None
        sinks = open_files(settings)
        if outbox := stack.enter_context(open_outbox(settings, _SENDING_SECONDS)):
            sinks.append(outbox)
            if not out:
                log.warning("without --out, alerts that wait to be sent won't survive a restart")
        pipeline = Pipeline(scorer, site, sinks, Checkpoint(out), scores_file)
        pipeline.reading.details = scorer.model.needs_details
        if metrics_port:
            from nidplug.service.monitoring.server import monitor  # slow to import

            stack.enter_context(monitor(metrics_port, pipeline, outbox))
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        reloader = Reloader(pipeline, watched, make_scorer)
        intakes: list[Intake] = [Watch(pipeline, path) for path in dict.fromkeys(settings.watch)]
        if eve_socket:
            intakes.append(EveSocket(pipeline, eve_socket))
        linked = settings.joins_zeek
        pipeline.checkpoint.keep_only(finders if linked else ())  # the others have taken theirs
        if linked:
            intakes.append(ZeekLink(pipeline, finders, settings))
        Service(pipeline, intakes, [Chore(TICK_SECONDS, reloader.check)], settings.checkpoint_seconds).run(
            stop
        )
