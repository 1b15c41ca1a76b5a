"""Each output on a storm of alerts, through `score`: python -m tests.benchmarks.sinks [--hosts N]"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.benchmarks.timing import measure, shown
from tests.support.logs import lines, save, scan, tsv
from tests.support.program import NIDPLUG, alerts_in
from tests.support.siem import certificate, http_server, rsyslog

_PORTS = 12


def write_scans(path, hosts):
    """Each host scans another, so each is an incident of its own."""
    with save(path, tsv([])).open("a") as log:
        for host in range(hosts):
            octets = f"{host >> 16}.{host >> 8 & 255}.{host & 255}"
            log.write(lines(scan(_PORTS, host * _PORTS / 100, src=f"10.{octets}", dst=f"11.{octets}")))
    return path


def _take_all(request):
    """One answer that a webhook, a collector and the bulk API could each have given."""
    return 200, {"code": 0, "items": [{"create": {"status": 201}}] * request.body.count('{"create"')}


def rows(data):
    """Of 100,000 scans, by as many hosts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log, state = write_scans(folder / "conn.log", 100_000), folder / "state"
        schemas = [part for one in ("eve", "ecs", "ocsf") for part in (f"--{one}", folder / one)]
        for work, target, command in (
            (
                "with `--out` and `--report`",
                "under 10 s and 500 MB",
                ("score", log, "--out", folder / "out", "--report", folder / "report.html"),
            ),
            ("with `--eve`, `--ecs` and `--ocsf`", "", ("score", log, *schemas)),
            ("with `--state`", "", ("score", log, "--state", state)),
            ("`hunt` on that state", "", ("hunt", "--state", state)),
        ):
            yield f"100,000 alerts, {work}", shown(measure(*NIDPLUG, *command, runs=1)), target


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log, cert, out = write_scans(folder / "conn.log", options.hosts), certificate(folder), folder / "out"

        def score(*arguments):
            """The status is 0 only if every alert was delivered."""
            return measure(*NIDPLUG, "score", log, *arguments, runs=options.runs)

        def report(work, result, without):
            added = result[0] - without[0]
            print(f"| {work} | {result[0]:.2f} | {added / alerts * 1e6:.0f} | {result[1]:,.0f} |", flush=True)

        bare, files = score(), score("--out", out)
        alerts = len(alerts_in(out))
        print(f"| {alerts:,} alerts | Seconds | Added µs an alert | MB |")
        report("the table alone", bare, bare)
        report("`--out`: notice.log and alerts.jsonl", files, bare)
        report("`--out`, with JSON notices", score("--out", out, "--notice-format", "json"), bare)
        for schema in ("eve", "ecs", "ocsf"):
            report(f"`--{schema}`", score(f"--{schema}", folder / schema), bare)
        sending, token = ("--out", out, "--ca-file", cert), save(folder / "token", "token")
        for scheme in ("udp", "tcp", "tls"):
            (place := folder / scheme).mkdir()
            with rsyslog(place, scheme, cert if scheme == "tls" else None) as (url, messages):
                result = score(*sending, "--syslog", url)
                time.sleep(1)  # for rsyslog to write the last
                lost = alerts * options.runs - len(messages())
                report(f"`--out`, and `--syslog {scheme}://`, {lost:,} lost", result, files)
        for kind in ("webhook", "splunk", "elasticsearch"):
            with http_server(_take_all, cert=cert) as server:
                result = score(*sending, f"--{kind}", server.url, f"--{kind}-token-file", token)
                report(f"`--out`, and `--{kind} https://`", result, files)


if __name__ == "__main__":
    main()
