"""Stages a new model beside its place, then moves it there. A folder appears whole, and no model is lost."""

import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nidplug.base.lock import held_alone
from nidplug.errors import OutputError
from nidplug.model import BUILT_IN, MANIFEST


def holds_model(out: Path) -> bool:
    """Whether `out` holds a model. Refuses a place that holds anything else, or belongs to the installation."""
    if out.resolve() == BUILT_IN.resolve():
        raise OutputError("the built-in model stays as it is: give --out a folder of your own")
    if (out / MANIFEST).is_file():
        return True
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OutputError(f"{out} exists and is not a model folder: name a new one")
    return False


@contextmanager
def work_folder(out: Path) -> Iterator[Path]:
    """A folder beside `out` to work in. An interrupt leaves it there, to resume from."""
    folder = out.with_name(f".{out.name}.training")
    folder.mkdir(parents=True, exist_ok=True)
    with held_alone(folder, f"another command is making a model for {out}"):
        shutil.rmtree(folder / "model", ignore_errors=True)
        (folder / "model").mkdir()
        yield folder
        shutil.rmtree(folder)


def set_aside(folder: Path, out: Path, why: str) -> Path:
    """Move a folder to a free name beside `out`."""
    names = (out.with_name(f"{out.name}.{why}-{number}") for number in itertools.count(1))
    return folder.rename(next(name for name in names if not os.path.lexists(name)))


def install(folder: Path, out: Path) -> Path | None:
    """Move a folder to `out`. Returns where the model that was there went."""
    previous = set_aside(out, out, "previous") if (out / MANIFEST).is_file() else None
    folder.rename(out)
    return previous
