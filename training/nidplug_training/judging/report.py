"""The training report: one self-contained page."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from nidplug.base.text import printable
from nidplug.model import Model
from nidplug.report.page import write_page
from nidplug_training.judging.calibrate import AlertRates
from nidplug_training.judging.compare import Outcome
from nidplug_training.judging.on_site import OnSite

_HEADLINES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "detection_rate": "Attacks flagged",
    "false_positive_rate": "Benign flows flagged",
}


def _data_url(figure: Figure) -> str:
    drawn = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of glyphs in class names that the font lacks
        figure.savefig(drawn, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()


def _comparison(
    outcomes: Mapping[str, Outcome], simulated: bool
) -> list[tuple[str, int | None, list[float]]]:
    """Each row has a title, the flows behind it, and each model's figure."""
    figures = [outcome.figures(simulated) for outcome in outcomes.values()]
    classes = figures[0]["per_class"]
    absent = {"detection_rate": classes.keys() <= {"Benign"}, "false_positive_rate": "Benign" not in classes}
    headlines = [
        (title, None, [f[key] for f in figures]) for key, title in _HEADLINES.items() if not absent.get(key)
    ]
    recalls = [
        (f"Recall of {name}", first["support"], [f["per_class"][name]["recall"] for f in figures])
        for name, first in classes.items()
    ]
    return [*headlines, *recalls]


def _curves(outcomes: Mapping[str, Outcome], simulated: bool) -> str | None:
    new = next(iter(outcomes.values()))
    rows = new.test.simulated == simulated
    truth = new.test.classes[rows]
    codes = np.unique(truth[truth > 0]).tolist()
    if not codes:
        return None
    lines = (len(codes) + 2) // 3
    figure = Figure((3.6 * min(len(codes), 3), 3 * lines), layout="constrained")
    for at, code in enumerate(codes, 1):
        axes = figure.add_subplot(
            lines, min(len(codes), 3), at, xlabel="Recall", ylabel="Precision", ylim=(0, 1.03)
        )
        axes.set_title(printable(new.classes[code]))
        for name, outcome in outcomes.items():
            precision, recall, _ = precision_recall_curve(
                truth == code, outcome.probabilities[rows, code].round(4)
            )
            axes.plot(recall, precision, label=name, drawstyle="steps-post")
    figure.axes[0].legend(loc="lower left")
    return _data_url(figure)


def _false_alerts(rates: Mapping[str, AlertRates], threshold: float) -> str:
    figure = Figure((7, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Threshold", ylabel="False alerts per day", xscale="logit")
    for name, rate in rates.items():
        axes.plot(
            list(rate.alerts), list(map(rate.per_day, rate.alerts)), marker="o", label=name, clip_on=False
        )
    axes.axvline(threshold, color="grey", linestyle=":", label="new model's threshold")
    ticks = (0.5, 0.9, 0.99, 0.999, 0.9999)
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.legend()
    return _data_url(figure)


def write_report(
    path: Path,
    model: Model,
    outcomes: Mapping[str, Outcome],
    rates: Mapping[str, AlertRates],
    setbacks: Sequence[str],
    on_site: OnSite | None = None,
) -> None:
    """The first outcome is the new model's."""
    new = next(iter(outcomes.values()))
    benign_days = next(iter(rates.values())).days if rates else None
    with rc_context({"text.parse_math": False, "svg.hashsalt": "nidplug"}):
        held_out = [
            {
                "simulated": simulated,
                "comparison": _comparison(outcomes, simulated),
                "confusion": dict(zip(new.classes, new.matrix(simulated).tolist(), strict=True)),
                "curves": _curves(outcomes, simulated),
            }
            for simulated in (False, True)
            if (new.test.simulated == simulated).any()
        ]
        false_alerts = _false_alerts(rates, model.threshold) if benign_days else None
    write_page(
        path,
        "training.html",
        model=model,
        models=list(outcomes),
        classes=new.classes,
        setbacks=setbacks,
        on_site=on_site,
        held_out=held_out,
        benign_days=benign_days,
        false_alerts=false_alerts,
        screen=model.metrics["screen"],
    )
