"""The wheel, unpacked outside the checkout, where no training library can be imported."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.support.logs import save


def test_the_wheel_is_whole_and_needs_no_torch(tmp_path):
    [wheel] = WheelBuilder(str(Path(__file__).parent.parent)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    for name in ("torch", "onnx", "sklearn", "safetensors", "pandas", "matplotlib"):
        save(site / f"{name}.py", f"raise ModuleNotFoundError(name={name!r})")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}

    def nidplug(*arguments):
        command = [sys.executable, "-S", "-m", "nidplug", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    sample = str(site / "nidplug/demo/conn.log.gz")
    assert "Command_And_Control" in nidplug("demo").stdout
    assert "detection_rate" in nidplug("evaluate", sample).stdout
    assert nidplug("zeek-path").stdout == f"{site}/nidplug/zeek_scripts\n"
    assert (site / "nidplug/zeek_scripts/__load__.zeek").is_file()
    assert nidplug("score", sample, "--report", "report.html").returncode == 0
    refusal = nidplug("retrain", sample, "--out", "model")
    assert refusal.returncode == 2
    assert "[train]" in refusal.stderr
