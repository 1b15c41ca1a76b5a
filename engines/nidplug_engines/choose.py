"""Picks an engine and proves it. GPU libraries can crash, so they get their first try in a child process."""

import ctypes
import importlib
import logging
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from nidplug_engines.engine import Checks, Engine, EngineError, verify

log = logging.getLogger(__name__)

BUILT_IN = {"tensorrt": "TensorRtEngine", "cuda": "CudaEngine", "cpu": "CpuEngine"}
"""Best first."""
ENTRY_POINTS = "nidplug.engines"
REFUSED = 3
_TRIAL_SECONDS = 1800  # a first TensorRT build can take minutes
# In the words of PyTorch, CUDA and TensorRT. CUDA's error 35 is cudaErrorInsufficientDriver.
_OLD_DRIVER = re.compile(
    r"driver on your system is too old|driver version is insufficient|CUDA initialization failure with error:? 35\b"
)


class DriverTooOld(EngineError):
    """NVIDIA's driver is older than the CUDA that the installed packages were built for."""


def _engine_class(name: str) -> Any:
    if name in BUILT_IN:
        return getattr(importlib.import_module(f"nidplug_engines.{name}"), BUILT_IN[name])
    from importlib.metadata import entry_points  # slow to import

    added = entry_points(group=ENTRY_POINTS)
    if name not in added.names:
        raise EngineError(
            f"there is no such engine; choose from {', '.join(['auto', *BUILT_IN, *added.names])}"
        )
    return added[name].load()


def load_here(name: str, folder: Path) -> Engine:
    """Load an engine in this process, and check it against the model's stored outputs."""
    engine: Engine = _engine_class(name)(folder)
    checks = Checks.read(folder)
    verify(engine, checks.windows, checks.probabilities)
    from nidplug_engines.vote import with_trees  # loads ONNX Runtime

    return with_trees(engine, folder)


def _last_message(text: str) -> str:
    """The last line that is not indented, as the source that Python prints under a warning is."""
    return next((line for line in reversed(text.splitlines()) if line[:1].strip()), "")


def in_child(task: str, folder: Path) -> str:
    """Run a task of `trial.py`, and return its last line."""
    # -P keeps the working folder, which may be anyone's, off the import path.
    command = [sys.executable, "-P", "-m", "nidplug_engines.trial", task, str(folder)]
    try:
        child = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise EngineError(f"it did not load within {_TRIAL_SECONDS} s") from None
    said, logged = _last_message(child.stdout), _last_message(child.stderr)
    if child.returncode == 0:
        return said
    if has_driver() and _OLD_DRIVER.search(child.stdout + child.stderr):  # CUDA says the same of none
        raise DriverTooOld(
            "the NVIDIA driver is too old: CUDA 13 needs driver 580, and nidplug's [gpu-cu12] extra needs 525"
        )
    if errors := re.findall(r"\[TRT\] \[E\] (.+)", child.stdout + child.stderr):
        logged = errors[0]  # the cause; what follows are its effects
    if child.returncode < 0:
        said = f"it crashed ({signal.strsignal(-child.returncode)})"
    elif child.returncode != REFUSED:
        said = "it failed"
    raise EngineError(f"{said}: {logged}" if logged else said)


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed. Importing torch to ask would take seconds."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _load(name: str, folder: Path) -> Engine:
    if name in BUILT_IN and name != "cpu" and not has_driver():
        raise EngineError("this machine has no NVIDIA driver")
    if name != "cpu":
        in_child(name, folder)
    return load_here(name, folder)


def open_engine(name: str, folder: Path) -> Engine:
    """The named engine, or for `auto` the best that works."""
    if name == "auto":
        for name in ("tensorrt", "cuda") if has_driver() else ():
            try:
                return _load(name, folder)
            except EngineError as error:
                log.warning("not using the %s engine: %s", name, error)
        name = "cpu"
    try:
        return _load(name, folder)
    except EngineError as error:
        raise EngineError(f"the {name} engine can't run: {error}") from error
