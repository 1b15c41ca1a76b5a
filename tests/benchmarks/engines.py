"""Each engine beside the plain PyTorch GLT, in windows (flows) a second: python -m tests.benchmarks.engines"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from nidplug.features.stream import NAMES
from nidplug.model import BUILT_IN
from nidplug_engines.choose import BUILT_IN as ENGINES
from nidplug_engines.choose import open_engine
from nidplug_engines.cpu import CpuEngine
from nidplug_engines.engine import GRAPH, INT8_GRAPH, WEIGHTS, Checks, EngineError
from nidplug_engines.export import export
from nidplug_engines.networks.glt import Glt, GltConfig
from nidplug_engines.networks.screen import screen
from nidplug_engines.quantize import quantized
from tests.support.plain_glt import plain_forward

torch.set_num_threads(min(len(os.sched_getaffinity(0)), CpuEngine.threads))  # as many as the engine takes


def rate(run, windows):
    run(windows)
    rates = []
    for _ in range(5):
        started, done = time.perf_counter(), 0
        while time.perf_counter() - started < 0.3:
            done += len(run(windows))
        rates.append(done / (time.perf_counter() - started))
    return max(rates)


@torch.inference_mode()
def plain(glt, windows):
    """Copies included, as for the engines."""
    return plain_forward(glt, torch.from_numpy(windows).to(glt.output.weight)).float().cpu().numpy()


def paper_size_rate():
    """Of plain PyTorch on the CPU, at batch 256."""
    return rate(
        partial(plain, Glt(GltConfig(len(NAMES), 6)).eval()), np.random.rand(256, 10, len(NAMES)).astype("f4")
    )


def compare(size, folder, names):
    stored = Checks.read(folder).windows
    for name in names:
        started = time.perf_counter()
        try:
            engine = open_engine(name, folder)
        except EngineError as error:
            print(f"| {size} | {name} | not run: {error} |")
            continue
        start_up = time.perf_counter() - started
        glt = Glt.load(folder / WEIGHTS)
        glt = glt.half().cuda() if engine.on_gpu else glt
        for batch in (1, 32, 256, 16384, 65536) if engine.on_gpu else (1, 256, 2048):
            windows = np.resize(stored, (batch, *stored.shape[1:]))
            ours, theirs = rate(engine.run, windows), rate(partial(plain, glt), windows)
            print(
                f"| {size} | {name} | {start_up:.1f} | {batch} | {1000 * batch / ours:.3f} "
                f"| {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |",
                flush=True,
            )


def openvino_beside(size, folder):
    """The same graph in the other well-kept CPU runtime, where that is installed."""
    try:
        import openvino
    except ImportError:
        return
    ours, stored = open_engine("cpu", folder), Checks.read(folder)
    for precision in ("f32", "bf16"):
        settings = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.Core().compile_model(folder / GRAPH, "CPU", settings).create_infer_request()

        def run(windows, request=request):
            return request.infer(windows, share_inputs=True)[0]

        error = np.abs(run(stored.windows) - stored.probabilities).max()
        for batch in (1, 2048):
            windows = np.resize(stored.windows, (batch, *stored.windows.shape[1:]))
            theirs = rate(run, windows)
            print(
                f"{size}, batch {batch}: OpenVINO in {precision} {theirs:,.0f} windows/s (error {error:.0e}),"
                f" {theirs / rate(ours.run, windows):.2f} times ONNX Runtime in FP32",
                flush=True,
            )


def paper_size_folders(scratch):
    """The same folder twice: in FP32, and then with an 8-bit graph."""
    folder, windows = Path(scratch), Checks.read(BUILT_IN).windows
    export(Glt(GltConfig(len(NAMES), 6)), screen(len(NAMES), 6), windows, folder)
    yield folder
    (folder / INT8_GRAPH).write_bytes(quantized((folder / GRAPH).read_bytes(), windows))
    yield folder


def rows(_):
    """At batch 256. The two take turns, so that a busy moment does not fall on one alone."""
    windows = np.resize(stored := Checks.read(BUILT_IN).windows, (256, *stored.shape[1:]))
    with tempfile.TemporaryDirectory() as scratch:
        for folder, bits, target in zip(
            paper_size_folders(scratch), ("FP32", "8 bits"), (1.5, 2.5), strict=True
        ):
            runs = open_engine("cpu", folder).run, partial(plain, Glt.load(folder / WEIGHTS))
            ours, theirs = np.max([[rate(run, windows) for run in runs] for _ in range(3)], axis=0)
            found = f"{ours / theirs:.1f}x: {ours:,.0f} windows/s against {theirs:,.0f}"
            yield f"the paper-size GLT in {bits}", found, f"{target}x on AVX2"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="run the CPU engine even where there is a GPU")
    options, has_gpu = parser.parse_args(), torch.cuda.is_available()
    names = [name for name in ENGINES if (options.cpu or not has_gpu if name == "cpu" else has_gpu)]
    print(f"{torch.cuda.get_device_name() if has_gpu else 'No GPU'}, PyTorch {torch.__version__}\n")
    print("| Size | Engine | Start-up, s | Batch | ms a batch | Windows/s | Plain PyTorch | Ratio |")
    print("| --- " * 8 + "|")
    compare("compact", BUILT_IN, names)
    openvino_beside("compact", BUILT_IN)
    with tempfile.TemporaryDirectory() as scratch:
        folders = paper_size_folders(scratch)
        compare("paper", folder := next(folders), names)
        openvino_beside("paper", folder)
        if "cpu" in names:
            compare("paper, 8-bit", next(folders), ["cpu"])


if __name__ == "__main__":
    main()
