"""Prints what `retrain` finds on the site's own logs, before training and after."""

from collections.abc import Iterable, Sequence

import click

from nidplug.alerts.alert import Alert
from nidplug.base.text import counted, printable, utc
from nidplug_training.judging.changes import summary
from nidplug_training.judging.on_site import OnSite
from nidplug_training.judging.review import Raised, Review


def _print_rows(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo()


def print_alerts(alerts: Iterable[tuple[Alert, str]]) -> None:
    """Each with what becomes of its flows."""
    rows = [
        (a.id, utc(a.first_ts), f"{a.flows:,}", summary(a), fate, printable("; ".join(a.reasons)))
        for a, fate in alerts
    ]
    if rows:
        _print_rows([("id", "start (UTC)", "flows", "alert", "in training", "why"), *rows])


def print_reviews(reviews: Sequence[Review], model: str) -> None:
    def fate(review: Review, raised: Raised) -> str:
        if raised.alert.id in review.false_ids:
            return "benign: marked false"
        is_labelled = len(raised.rows) and (review.logs.capture.labels[raised.rows] > 0).all()
        return "left out" if review.logs.is_ordinary and not is_labelled else "as labelled"

    alerts = [(r.alert, fate(review, r)) for review in reviews for r in review.scored.raised]
    click.echo(f"The current model, {model}, raises {counted(len(alerts), 'alert')} on these logs.\n")
    print_alerts(alerts)
    if withheld := sum(int(review.withheld.sum()) for review in reviews):
        click.echo(
            f"Left out of training: {counted(withheld, 'flow')} of alerts, or of scans, floods and guessing "
            "that fell short of one. Look into each alert; if it is false, run this again with --false ID.\n"
        )


def print_on_site(on_site: OnSite) -> None:
    click.echo(f"Alerts on your logs, current model > new: {on_site.counts}.\n")
    rows = [
        (
            c.state,
            c.alert.id,
            *("{:,} > {:,}".format(*pair) for pair in (c.flows, c.flagged)),
            c.summary,
            c.note,
        )
        for c in on_site.changes
    ]
    if rows:
        _print_rows([("", "id", "flows", "flagged", "alert", ""), *rows])
    planted = [
        (r.kind, str(r.planted), "{} > {}".format(*r.alerted), "{:.0%} > {:.0%}".format(*r.flagged))
        for r in on_site.planted
    ]
    if planted:
        click.echo("Simulated attacks planted among your flows, current model > new:\n")
        _print_rows([("", "planted", "alerts", "flows flagged"), *planted])
    else:
        click.echo("No attacks were planted: the logs have too few benign flows.\n")
    for why, entries in on_site.advice:
        click.echo(f"{why}. To excuse it alone, add this to your --allowlist:\n\n{entries}\n")
