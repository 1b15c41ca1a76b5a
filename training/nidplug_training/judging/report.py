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
from nidplug.report.page import Html, table, tag, write_page
from nidplug_training.judging.calibrate import AlertRates
from nidplug_training.judging.compare import Outcome

_HEADLINES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "detection_rate": "Attacks flagged",
    "false_positive_rate": "Benign flows flagged",
}


def _picture(figure: Figure, description: str) -> Html:
    drawn = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of glyphs in class names that the font lacks
        figure.savefig(drawn, format="svg", bbox_inches="tight", metadata={"Date": None})
    return tag(
        "img", src="data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode(), alt=description
    )


def _comparison(outcomes: Mapping[str, Outcome], simulated: bool) -> Html:
    figures = [outcome.figures(simulated) for outcome in outcomes.values()]
    classes = figures[0]["per_class"]
    absent = {"detection_rate": classes.keys() <= {"Benign"}, "false_positive_rate": "Benign" not in classes}
    rows = [
        [title, "", *(f"{f[key]:.2%}" for f in figures)]
        for key, title in _HEADLINES.items()
        if not absent.get(key)
    ]
    for name, first in classes.items():
        recalls = (f"{f['per_class'][name]['recall']:.2%}" for f in figures)
        rows.append([f"Recall of {name}", f"{first['support']:,}", *recalls])
    return table(("", "Flows", *outcomes), rows)


def _confusion(outcome: Outcome, simulated: bool) -> Html:
    matrix = outcome.matrix(simulated)
    rows = []
    for name, counts in zip(outcome.classes, matrix, strict=True):
        shades = (
            f"padding: 0 .4rem; background: rgb(70 130 220 / {0.6 * n / max(counts.sum(), 1):.2f})"
            for n in counts
        )
        cells = [tag("div", f"{count:,}", style=shade) for count, shade in zip(counts, shades, strict=True)]
        rows += [[tag("b", name), *cells]] if counts.any() else []
    return table(("True class, called as", *outcome.classes), rows)


def _curves(outcomes: Mapping[str, Outcome], simulated: bool) -> Html:
    new = next(iter(outcomes.values()))
    rows = new.test.simulated == simulated
    truth = new.test.classes[rows]
    codes = np.unique(truth[truth > 0]).tolist()
    if not codes:
        return tag("p", "These flows hold no attack, so there are no curves.")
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
    return _picture(figure, "Precision against recall for each class")


def _false_alerts(rates: Mapping[str, AlertRates], threshold: float) -> list[Html]:
    days = next(iter(rates.values())).days
    if not days:
        return [tag("p", "No benign flows from logs were held out.")]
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
    said = f"The alerts that {days * 24:.1f} hours of held-out benign flows raise, scaled to a day."
    return [tag("p", said), _picture(figure, "False alerts per day by threshold")]


def write_report(
    path: Path,
    model: Model,
    outcomes: Mapping[str, Outcome],
    rates: Mapping[str, AlertRates],
    setbacks: Sequence[str],
) -> None:
    """The first outcome is the new model's."""
    new, screen = next(iter(outcomes.values())), model.metrics["screen"]
    parts = [
        tag("p", f"Threshold {model.threshold}. Every figure below is from flows that training never saw."),
        *(tag("p", f"Worse than the current model: {setback}.", class_="critical") for setback in setbacks),
    ]
    real = f"Held-out rows of {model.data_set}" if model.data_set else "Held-out flows from the logs"
    with rc_context({"text.parse_math": False, "svg.hashsalt": "nidplug"}):
        for simulated, title in ((False, real), (True, "Held-out simulated flows")):
            if (new.test.simulated == simulated).any():
                parts += [tag("h2", title), _comparison(outcomes, simulated)]
                parts += [tag("h3", "Confusion matrix of the new model"), _confusion(new, simulated)]
                parts += [tag("h3", "Precision and recall"), _curves(outcomes, simulated)]
        if rates:
            parts += [tag("h2", "False alerts per day"), *_false_alerts(rates, model.threshold)]
    said = (
        f"On the validation flows it passes {screen['passed_on']:.1%} on to the model, and "
        f"{screen['agreement']:.2%} of labels are the same as with the model alone."
    )
    write_page(path, f"Model {model.name}", *parts, tag("h2", "The screen"), tag("p", said))
