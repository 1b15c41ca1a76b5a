"""Prints a model's figures."""

from typing import Any

import click

from nidplug.base.text import printable


def print_figures(figures: dict[str, Any]) -> None:
    for key in ("accuracy", "macro_f1", "detection_rate", "false_positive_rate"):
        click.echo(f"{key:<20} {figures[key]:.4f}")
    classes = {printable(name): row for name, row in figures["per_class"].items()}
    width = max(map(len, ["class", *classes]))
    click.echo(f"\n{'class':<{width}}  {'flows':>9}  precision  recall      f1  flagged")
    for name, row in classes.items():
        click.echo(
            f"{name:<{width}}  {row['support']:>9,}  {row['precision']:9.4f}  {row['recall']:6.4f}"
            f"  {row['f1']:6.4f}  {row['flagged']:7.4f}"
        )
