"""--help, the table of alerts, and --scores."""

import io
import subprocess
from dataclasses import replace
from ipaddress import IPv6Address

import click
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidplug
from nidplug.base.addresses import from_pair, to_pair
from nidplug.base.digits import address_texts, time_texts
from nidplug.report.table import alert_lines
from tests.support.logs import row, save, scan, tsv
from tests.support.program import NIDPLUG, alerts_in, cli


def sections(text):
    parts = (part.splitlines() for part in text.split("\n\n"))
    return {head: [line.split()[0] for line in rest] for head, *rest in parts if head.endswith(":")}


def test_help_is_grouped_by_job():
    commands, options = (cli(*words, "--help", env={"COLUMNS": "200"}).stdout for words in ([], ["run"]))
    assert sections(commands)["The papers:"] == ["reproduce", "features"]
    assert sections(commands)["Hunt and triage:"][:2] == ["hunt", "show"]
    assert "--splunk" in sections(options)["Destinations:"]
    assert max(map(len, (commands + options).splitlines())) <= 100


def test_the_table_fits_and_grep_finds_each_fact_beside_the_id(tmp_path):
    table, _, hosts = cli("demo", "--out", tmp_path).stdout.partition("\n\n")
    assert max(map(len, (table + "\n" + hosts).splitlines())) <= 100
    assert hosts.split()[:2] == ["Host", "Score"]
    for alert in alerts_in(tmp_path):
        own = "\n".join(line for line in table.splitlines() if line.startswith(alert["id"][:7]))
        facts = [*(alert[key] for key in ("label", "src", "dst", "name")), *alert["reasons"]]
        assert [fact for fact in facts if fact and fact not in own] == []


def test_long_and_hostile_facts_fit_too():
    [alert] = nidplug.load(engine="cpu").score(pd.DataFrame(scan())).alerts
    source, name = "2001:db8:1111:2222:3333:4444:5555:6666", "a-b" * 24 + ".example"
    long = replace(alert, src=source, name=name, label="L" * 50, reasons=("\x1b[2J\n" + "界" * 200,))
    _, *lines = map(click.unstyle, alert_lines([long]))
    assert all(len(line) <= 100 and line.startswith(alert.id[:7]) and line.isprintable() for line in lines)
    assert all(fact in "\n".join(lines) for fact in (source, name, long.label))


@given(st.lists(st.lists(st.sampled_from([0, 0, 0, 1, 0xA0, 0x6409, 0xFFFF]), min_size=8, max_size=8)))
def test_addresses_are_written_as_python_writes_them(addresses):
    addresses += [[0] * 8, [0xFFFF] * 8, *([0, 0, 0, 0, 0, 0xFFFF, *groups[6:]] for groups in addresses)]
    pairs = np.array([to_pair(IPv6Address(":".join(map("{:x}".format, groups)))) for groups in addresses])
    assert address_texts(pairs).to_pylist() == [str(from_pair(pair)) for pair in pairs]


@given(st.lists(st.integers(-(10**7), 4 * 10**15)))
def test_times_are_written_as_zeek_writes_them(micros):
    seconds = np.array(micros, np.float64) / 1e6
    assert time_texts(seconds).to_pylist() == [f"{one:.6f}" for one in seconds]


def test_scores_on_standard_output_are_nothing_but_csv(tmp_path):
    rows = [*scan(), row(99, **{"id.orig_h": "2001:db8::1", "id.resp_h": "2001:db8::2"})]
    done = cli("score", save(tmp_path / "conn.log", tsv(rows)), "--scores", "-")
    scores = pd.read_csv(io.StringIO(done.stdout))
    assert " ".join(scores) == "uid score label ts src src_port dst dst_port"
    keys = "uid", "ts", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p"
    assert scores.drop(columns=["score", "label"]).values.tolist() == [[one[k] for k in keys] for one in rows]
    assert "Start (UTC)" in done.stderr


@pytest.mark.parametrize("words", [["score", "-"], ["run", "--watch", "-"]], ids=["score", "run"])
def test_a_closed_pipe_ends_quietly(words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*NIDPLUG, *words, "--scores", "-"], **pipes) as process:
        try:
            assert process.stdout.readline().startswith(b"uid,score,label,ts")
            process.stdout.close()
            process.stdin.write(tsv(scan()).encode())
            process.stdin.flush()
            if words[0] == "score":
                process.stdin.close()
            assert process.wait(60) == (words[0] == "score")
        finally:
            process.kill()
        said = process.stderr.read().lower()
    assert not any(word in said for word in (b"error", b"pipe", b"exception"))
    assert (b"scan from" in said) == (words[0] == "run")
