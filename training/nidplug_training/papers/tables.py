"""The results as Markdown tables, beside the papers' own figures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nidplug_training.judging.metrics import measure
from nidplug_training.papers.plan import CIC, NSL_KDD, OFFICIAL, UNSW_NB15, Trial

Results = Mapping[Trial, dict[str, Any]]

_TITLES = {
    NSL_KDD: "NSL-KDD, random 80/20",
    OFFICIAL: "NSL-KDD, official split",
    UNSW_NB15: "UNSW-NB15, random 80/20",
    CIC: "CIC-DDoS2019, random 80/20",
}
_FIGURES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "detection_rate": "Detection",
    "false_positive_rate": "FPR",
}
# In the order of _FIGURES, then binary accuracy. The GLT's macro F1 is the mean of its paper's per-class figures.
_PUBLISHED: dict[str, dict[str, tuple[float | None, ...]]] = {
    NSL_KDD: {
        "glt": (99.57, 93.58, None, 0.32, None),
        "dual-attention, best fold": (99.72, None, None, 0.25, None),
        "dual-attention, mean": (99.66, None, 99.72, 0.37, 99.68),
        "bilstm-xgboost": (98.42, None, None, None, None),
    },
    UNSW_NB15: {
        "glt": (88.04, 63.32, None, 0.76, None),
        "dual-attention, best fold": (89.07, None, None, 1.46, None),
        "dual-attention, mean": (87.47, None, 97.73, 2.96, 97.72),
    },
    CIC: {
        "dual-attention, best fold": (99.74, None, None, None, None),
        "dual-attention, mean": (99.39, None, 96.96, 0.13, 99.93),
    },
}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _measured(result: dict[str, Any], part: str) -> dict[str, Any]:
    return measure(np.array(result[part]), result["classes"])


def _headline(result: dict[str, Any], part: str) -> list[str]:
    matrix, figures = np.array(result[part]), _measured(result, part)
    binary = (matrix[0, 0] + matrix[1:, 1:].sum()) / matrix.sum()
    return [f"{100 * value:.2f}" for value in (*(figures[key] for key in _FIGURES), binary)]


def _section(results: Results, part: str, published: Mapping[str, Sequence[float | None]]) -> Iterator[str]:
    names = {
        trial: {"paper": "paper size: {}", "retrain": "`retrain {}`"}.get(trial.group, "{}").format(
            trial.name
        )
        for trial in results
    }
    rows = [
        [f"*published: {name}*", "", *("" if value is None else f"*{value:.2f}*" for value in values)]
        for name, values in published.items()
    ]
    rows += [
        [names[t], str(result.get("epochs", "")), *_headline(result, part)] for t, result in results.items()
    ]
    yield _table(["Model", "Epochs", *_FIGURES.values(), "Binary accuracy"], rows)
    recalls = {names[trial]: _measured(result, part)["per_class"] for trial, result in results.items()}
    classes = next(iter(recalls.values()))
    yield _table(
        ["Recall", *(f"{name} ({row['support']:,})" for name, row in classes.items())],
        (
            [name, *(f"{100 * row['recall']:.1f}" for row in found.values())]
            for name, found in recalls.items()
        ),
    )


def tables(results: Results) -> str:
    parts = []
    for split, title in _TITLES.items():
        if found := {
            t: result for t, result in results.items() if t.split == split and t.group != "ablation"
        }:
            parts.append(f"### {title}")
            parts += [
                f"{result['rows']:,} rows. {result['repeated']:.1%} of test rows equal a training row."
                for result in found.values()
                if "repeated" in result
            ]
            parts += _section(found, "test", _PUBLISHED.get(split, {}))
    if found := {trial: result for trial, result in results.items() if trial.group == "ablation"}:
        parts += ["### Ablations, on UNSW-NB15's validation rows", *_section(found, "validation", {})]
    return "\n\n".join(parts) + "\n"
