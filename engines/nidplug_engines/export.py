"""Writes a trained network's files: weights, ONNX graphs, and the outputs that engines must reproduce."""

import io
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from nidplug_engines import engine
from nidplug_engines.cpu import CpuEngine, CpuScreen
from nidplug_engines.engine import Checks, Floats, verify
from nidplug_engines.networks import screen as screens
from nidplug_engines.networks.catalog import served
from nidplug_engines.networks.network import Network

log = logging.getLogger(__name__)

OPSET = 18  # LayerNormalization as one operator, and within what TensorRT 10 and 11 both parse
_SIGNATURE: dict[str, Any] = {
    "input_names": [engine.INPUT],
    "output_names": [engine.OUTPUT],
    "opset_version": OPSET,
}


def _by_tracing(network: nn.Module, example: Tensor) -> bytes:
    graph: Any = io.BytesIO()
    batches = {name: {0: "batch"} for name in (engine.INPUT, engine.OUTPUT)}
    torch.onnx.export(network, (example,), graph, dynamo=False, dynamic_axes=batches, **_SIGNATURE)
    # ONNX Runtime fuses a product and a sum only where it knows their shapes.
    return bytes(onnx.shape_inference.infer_shapes(graph.getvalue(), data_prop=True).SerializeToString())


def _by_torch_export(network: nn.Module, example: Tensor) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batches = ({0: torch.export.Dim("batch")},)
    program = torch.onnx.export(network, (example,), dynamic_shapes=batches, verbose=False, **_SIGNATURE)
    assert program is not None
    model: Any = program.model_proto
    # This exporter notes stack traces, with the trainer's paths, on every part.
    graph = model.graph
    for parts in ([model, graph], graph.node, graph.initializer, graph.value_info, graph.input, graph.output):
        for part in parts:
            part.ClearField("metadata_props")
    return bytes(model.SerializeToString())


def to_onnx(network: nn.Module, example: Tensor) -> bytes:
    """The network's graph, for batches of any size.

    Tracing takes a fraction of a second, where `torch.export` takes many. But PyTorch means to drop its tracer.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return _by_tracing(network.eval(), example)
        except (RuntimeError, TypeError, ValueError) as error:
            log.info("exporting the slow way, since this PyTorch can't trace the network: %s", error)
            return _by_torch_export(network, example)


def export(network: Network, screen: nn.Module | None, windows: Floats, folder: Path) -> None:
    """Write the files, and check the CPU's graphs against PyTorch. A GPU engine checks its own as it loads.

    `windows` are stored in the folder as its checks, so they must not be anyone's real traffic.
    """
    network, inputs = network.cpu().eval(), torch.from_numpy(windows)
    network.save(folder / engine.WEIGHTS)
    with torch.no_grad():
        (folder / engine.GRAPH).write_bytes(to_onnx(served(network), inputs))
        (folder / engine.MIXED_GRAPH).write_bytes(to_onnx(served(network, torch.float16), inputs))
        checks = Checks(windows, network(inputs).softmax(-1).numpy(), np.zeros(0, np.float32))
    checks.write(folder)
    verify(CpuEngine(folder), windows, checks.probabilities)
    if screen is not None:
        export_screen(screen, folder)


@torch.no_grad()
def export_screen(screen: nn.Module, folder: Path) -> None:
    """Add a screen to the files of `export`."""
    checks, screen = Checks.read(folder), nn.Sequential(screen.cpu(), nn.Softmax(-1)).eval()
    newest = torch.from_numpy(checks.windows[:, -1].copy())
    (folder / engine.SCREEN_GRAPH).write_bytes(to_onnx(screen, newest))
    verify(CpuScreen(folder), newest.numpy(), screened := screen(newest).numpy())
    replace(checks, screen_probabilities=screened).write(folder)


@torch.no_grad()
def load_screen(folder: Path) -> nn.Module | None:
    """A folder's screen, to train further. Only its graph is stored, so this is None if that has another form."""
    checks = Checks.read(folder)
    graph = onnx.load_from_string((folder / engine.SCREEN_GRAPH).read_bytes()).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    weights = [stored[name] for node in graph.node for name in node.input if name in stored]
    screen = screens.screen(checks.windows.shape[2], checks.probabilities.shape[1])
    if [tuple(tensor.dims) for tensor in weights] != [own.shape for own in screen.parameters()]:
        return None
    for own, tensor in zip(screen.parameters(), weights, strict=True):
        own.copy_(torch.tensor(numpy_helper.to_array(tensor)))
    return screen
