"""Settings as people type them."""

import pytest

from nidplug.alerts.rules import read_rules
from nidplug.cli import run
from nidplug.errors import InputError
from nidplug.settings import Settings
from tests.support.logs import save


def rule(text, folder):
    return read_rules(save(folder / "allow.toml", f"[[allow]]\n{text}\n"), "allow")[0]


@pytest.mark.parametrize("day", ["20270630", '"20270630"', '"2027-06-30"'])
def test_a_date_needs_no_dashes(day, tmp_path):
    assert rule(f"from = {day}\nuntil = {day}", tmp_path) == rule(
        "from = 2027-06-30\nuntil = 2027-06-30", tmp_path
    )


def test_seconds_since_1970_are_a_time(tmp_path):
    assert rule("until = 1700000000.5", tmp_path).end == 1700000000.5


@pytest.mark.parametrize(
    "value",
    ["2027", "30062027", "20271330", "1700000000000", "2027.0630", "true", "nan", "09:00:00", '"soon"'],
)
def test_any_other_number_is_no_date(value, tmp_path):
    with pytest.raises(InputError, match=r"number 1: until is .*, not a date like"):
        rule(f"until = {value}", tmp_path)


@pytest.mark.parametrize(
    "entry", ['src = "192.0.2.99/2"', 'dst = ["::1", "2001:db8::1/12"]', 'host = "10.1.2.3/8"']
)
def test_host_bits_are_refused(entry, tmp_path):
    with pytest.raises(InputError, match=r"has host bits set: write \S+ for one host"):
        rule(entry, tmp_path)


def test_a_choice_has_any_case(tmp_path):
    config = save(tmp_path / "a.toml", 'engine = "CPU"\nnotice_format = "JSON"\nsend_format = "Ecs"\n')
    settings = Settings(**run.command.make_context("run", ["--config", str(config)]).params)
    assert (settings.engine, settings.notice_format, settings.send_format) == ("cpu", "json", "ecs")
    assert rule('behaviour = "Beacon"', tmp_path).behaviour == "beacon"
