import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from nidplug.cli import run
from nidplug.link.endpoints import KEY_NAMES
from nidplug.service.state.folders import Folders
from nidplug.settings import Settings
from nidplug.sinks.files.folder import file_sinks
from tests.support.logs import save
from tests.support.program import alerts_in
from tests.support.siem import alert, notices_in

ROOT = Path(__file__).parent.parent
PACKAGING = ROOT / "packaging"


def program(name):
    return (
        shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")
    )


def settings_in(path):
    """As `run` takes them, without running it."""
    return run.command.make_context("run", ["--config", str(path)]).params


def test_the_example_configuration_loads_as_it_is_and_with_every_line_in_use(tmp_path):
    plain = settings_in(PACKAGING / "nidplug.toml")
    assert (plain["out"], plain["offline_port"], plain["watch"]) == (Path("/var/log/nidplug"), 0, ())
    text = re.sub(r"(?m)^#(?=\w+ = )", "", (PACKAGING / "nidplug.toml").read_text())
    full = settings_in(save(tmp_path / "nidplug.toml", text))
    assert (full["ca_file"], full["sink"]) == (tmp_path / "ca.pem", ("pager=night-shift",))
    assert full["send_updates"] is False
    # A line that names no path or server shows the default.
    shown = {name for name in tomllib.loads(text) if getattr(Settings, name) not in (None, ())}
    assert "checkpoint_seconds" in shown
    for name in shown - {"offline_port"}:
        assert full[name] == getattr(Settings, name), name


def test_systemd_accepts_the_unit_and_its_drop_in(tmp_path):
    unit = (PACKAGING / "nidplug.service").read_text()
    assert re.findall(r"(?m)^LoadCredential=(\w+):", unit) == [*KEY_NAMES, "token"]
    # The check wants the program to exist.
    path = save(tmp_path / "nidplug.service", unit.replace("/opt/nidplug/bin/nidplug", sys.executable))
    save(tmp_path / "nidplug.service.d/gpu.conf", (PACKAGING / "gpu.conf").read_text())
    done = subprocess.run([program("systemd-analyze"), "verify", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "nidplug" not in done.stderr  # a mistyped key is only a warning


def test_the_gpu_drop_in_loads_nvidia_uvm_and_makes_its_device_files_first():
    assert {
        "Wants=modprobe@nvidia_uvm.service",
        "After=modprobe@nvidia_uvm.service",
        "ExecStartPre=-+nvidia-modprobe -u -c 0",
        "DeviceAllow=char-nvidia* rwm",
    } <= set((PACKAGING / "gpu.conf").read_text().splitlines())


def test_the_cuda_12_extra_brings_nothing_for_cuda_13():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["gpu-cu12"] == ["nidplug[cuda-cu12]", "tensorrt-cu12>=10.12"]
    assert "torch<2.11" in extras["cuda-cu12"]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("way", ["nocreate", "create", "copytruncate"])
def test_logrotate_loses_no_alert_and_diverts_no_notice(way, restart, as_json, tmp_path):
    out = tmp_path / "out"
    rules = (PACKAGING / "nidplug.logrotate").read_text().replace("/var/log/nidplug", str(out))
    rules = rules.replace("su nidplug nidplug", f"su {os.getuid()} {os.getgid()}").replace("nocreate", way)
    (rules := save(tmp_path / "rules", rules)).chmod(0o644)
    with Folders(Settings(out=out)) as folders:
        folders.hold()
        sinks = file_sinks(out, None, as_json)
        for sink in sinks:
            sink.write([alert(flows=1)])
        subprocess.run([program("logrotate"), "--force", "--state", tmp_path / "state", rules], check=True)
        for sink in file_sinks(out, None, as_json) if restart else sinks:
            sink.write([alert(flows=2)])
    counts = [[row["n"] for row in notices_in(out / name)] for name in ("notice.log.1", "notice.log")]
    assert counts == [["1"], ["2"]]
    assert not (out / "nidplug_notice.log").exists()
    assert [found["flows"] for found in alerts_in(out)] == [2]
    assert '"flows": 1' in (out / "alerts.jsonl.1").read_text()


@pytest.mark.parametrize("name", ["Dockerfile", "Dockerfile.gpu"])
def test_an_image_copies_all_that_the_wheel_is_made_of(name):
    copied = " ".join(re.findall(r"(?m)^COPY (?!--)(.+) \S+$", (PACKAGING / name).read_text())).split()
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {path.partition("/")[0] for path in [*wheel["packages"], *wheel["force-include"]]} <= set(copied)
    assert all((ROOT / path).exists() for path in copied)
