"""Gives a large network an 8-bit graph for the CPU, if that changes almost no label."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from nidplug.judges.scorer import decide
from nidplug_engines.cpu import CpuEngine
from nidplug_engines.engine import GRAPH, INT8_GRAPH, INT8_TOLERANCE, Checks
from nidplug_engines.quantize import quantized
from nidplug_training.data.dataset import Examples
from nidplug_training.fitting.epochs import predict

log = logging.getLogger(__name__)

_LEAST_AGREEMENT = 0.999
_CALIBRATION_WINDOWS = 4096


def try_int8(
    glt: nn.Module, train: Examples, held_out: Examples, threshold: float, folder: Path
) -> dict[str, Any]:
    sample = train.windows[:: len(train) // _CALIBRATION_WINDOWS + 1].astype(np.float32)
    if (graph := quantized((folder / GRAPH).read_bytes(), sample)) is None:
        return {"used": False}
    (folder / INT8_GRAPH).write_bytes(graph)
    engine, checks, windows = CpuEngine(folder), Checks.read(folder), held_out.windows.astype(np.float32)
    labels = [decide(outputs, threshold).classes for outputs in (engine.run(windows), predict(glt, windows))]
    agreement = float((labels[0] == labels[1]).mean())
    # Half the tolerance, since another CPU rounds a little differently.
    close = np.abs(engine.run(checks.windows) - checks.probabilities).max() <= INT8_TOLERANCE / 2
    if not (used := bool(close and agreement >= _LEAST_AGREEMENT)):
        (folder / INT8_GRAPH).unlink()
    log.info(
        f"8-bit labels agree on {agreement:.2%} of held-out flows; the CPU will use {'them' if used else 'FP32'}"
    )
    return {"used": used, "agreement": agreement}
