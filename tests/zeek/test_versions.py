"""A Zeek that the package can't serve must go on as if alone."""

import os
import re
import subprocess
from pathlib import Path

from nidplug.doctor.zeek import LEAST_VERSION
from tests.support.program import zeek_rows
from tests.support.zeek import SCRIPTS, needs_zeek, zeek_prefix

SITE = """
redef Notice::emailed_types += { Nidplug::Command_And_Control };
hook Nidplug::log_policy(rec: Nidplug::Info, id: Log::ID, filter: Log::Filter) { }
event zeek_init() { Log::remove_filter(Nidplug::LOG, "mine"); }
"""


def test_the_package_zkg_and_doctor_want_the_same_version():
    major, minor = LEAST_VERSION
    assert f"zeek >={major}.{minor}.0\n" in (Path(SCRIPTS).parent / "zkg.meta").read_text()
    guard = (Path(SCRIPTS) / "__load__.zeek").read_text()
    assert f"Version::number >= {major}{minor:02}00 " in guard
    assert f"needs {major}.{minor} or later" in guard


@needs_zeek
def test_an_old_zeek_is_warned_once_and_its_settings_still_parse(pcap, tmp_path):
    """This Zeek poses as the old one, by a copy of the script that tells its version."""
    real = (zeek_prefix() / "share/zeek/base/misc/version.zeek").read_text()
    (tmp_path / "base/misc").mkdir(parents=True)
    (tmp_path / "base/misc/version.zeek").write_text(real.replace("zeek_version()", '"7.0.11"'))
    options = re.findall(r"(?m)^\t(?:option|const) (\w+ = \w+)", (Path(SCRIPTS) / "options.zeek").read_text())
    redefs = "".join(f"redef Nidplug::{option};\n" for option in options)
    (tmp_path / "site.zeek").write_text(redefs + SITE)
    usual = subprocess.check_output(["zeek-config", "--zeekpath"], text=True).strip()
    command = ["zeek", "-C", "-r", pcap, SCRIPTS, "site.zeek", "Nidplug::log_flows=T"]
    environment = os.environ | {"ZEEKPATH": f"{tmp_path}:{usual}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    [warning] = done.stderr.splitlines()
    assert (done.returncode, "does nothing on Zeek 7.0.11" in warning) == (0, True)
    assert len(zeek_rows(tmp_path / "conn.log")) == 102
    assert not (tmp_path / "nidplug.log").exists()
