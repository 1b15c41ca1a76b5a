import json
import re
import shutil
import subprocess

import pytest

from nidplug.alerts.reasons import volume
from nidplug.report.columns import WIDTH
from nidplug_training.simulation import quiet
from tests.support.logs import beacon, row, scan, tsv
from tests.support.program import cli
from tests.support.quiet import HOST, browse, new_logs
from tests.support.triage import FALSE, TRUE, office


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    cli("score", office().write(folder / "logs"), "--state", folder / "state")
    return folder


def hunted(site, *options):
    return list(
        map(json.loads, cli("hunt", "--json", "--state", site / "state", *options).stdout.splitlines())
    )


def shown(site, *words):
    done = cli("show", *words, "--state", site / "state")
    assert done.exit_code == 0, done.stderr
    return done.stdout


def section(text, title):
    [found] = [part for part in text.split("\n\n") if part.startswith(title)]
    return " ".join(found.split())


DECIDING = [
    (
        TRUE["beacon"],
        {"About": "on no list", "When this host": "on 1 day", "Who else": "Nobody", "Gaps": "***"},
    ),
    (TRUE["tunnel"], {"Names that": ".copper-relay.example", "Why": "no other host goes there"}),
    (
        TRUE["theft"],
        {"About": "300 MB sent", "Usual": "The most that it sent in one is 9.4 kB", "Who else": "Nobody"},
    ),
    (TRUE["guess"], {"Why": "then a login succeeded"}),
    (TRUE["scan"], {"Its other": "scan", "Who else": "Nobody"}),
    (FALSE["agent"], {"About": "InkwellPrintMonitor/4.2"}),
    (FALSE["pilot"], {"Who else": "10.1.3.5 80/tcp"}),
    (FALSE["backup"], {"When this host": "on 3 days", "Bytes in each": "400M |* * *"}),
    (FALSE["lookups"], {"Names that": ".hash.quillguard-av.example", "Other hosts'": "10.1.3.5 quillguard"}),
    (FALSE["audit"], {"When this host": "on 3 days", "Its other": "10.1.0.5 scan"}),
]


@pytest.mark.parametrize(("host", "facts"), DECIDING, ids=[*TRUE, *FALSE])
def test_show_alone_holds_what_decides_an_alert(site, host, facts):
    alert = hunted(site, "--host", host)[0]
    text = shown(site, alert["id"][:6].upper())
    assert alert["alerted"]
    for title, fact in facts.items():
        assert fact in section(text, title)
    assert max(map(len, text.partition("\nFilters")[0].splitlines())) <= WIDTH


def test_hunt_ranks_alerts_above_leads_and_filters_them(site):
    rows = hunted(site)
    assert [one["score"] for one in rows] == sorted((one["score"] for one in rows), reverse=True)
    assert [one["alerted"] for one in rows] == [True] * 13 + [False] * 10

    def hosts(*options):
        return {one["host"] for one in hunted(site, *options)}

    assert hosts("--class", "upload") == hosts("--class", "Exfiltration") == {TRUE["theft"], FALSE["backup"]}
    assert hosts("--class", "upload", "--new-since", "1d") == {TRUE["theft"]}
    assert hosts("--until", "2026-01-01") == {FALSE[name] for name in ("pilot", "backup", "lookups", "audit")}
    assert hosts("--since", "2026-01-02", "--until", "2026-01-02") == {FALSE["backup"], FALSE["audit"]}
    assert hosts("--host", "10.1.3.0/31,10.1.3.5") == {"10.1.3.1", "10.1.3.5"}
    assert hunted(site, "--limit", 2) == rows[:2]
    [pilot] = hunted(site, "--host", FALSE["pilot"])
    assert (pilot["sharing_hosts"], pilot["name"], round(pilot["period_seconds"], -2)) == (
        6,
        "hub.fleetdesk.example",
        200,
    )


@pytest.mark.parametrize("options", [(), ("--new-since", "1d"), ("--since", "20h")], ids=" ".join)
def test_logs_and_their_state_give_the_same_hunt(site, monkeypatch, options):
    monkeypatch.setattr("nidplug.history.store.WRITE_AT", 10)
    sources = [site / "logs"], ["--state", site / "state"]
    in_logs, in_state = (cli("hunt", *source, "--csv", *options).stdout for source in sources)
    assert in_logs == in_state
    assert in_logs.count("\n") > 3


def test_the_table_fits_and_has_the_ids(site):
    table = cli("hunt", "--state", site / "state").stdout
    assert max(map(len, table.splitlines())) <= WIDTH
    assert hunted(site)[0]["id"][:7] in table.splitlines()[1]


def test_several_kinds_of_evidence_outrank_any_one_of_them(site):
    ranks = {one["host"]: one["score"] for one in hunted(site, "--hosts")}
    assert ranks[TRUE["scan"]] > max(one["score"] for one in hunted(site, "--host", TRUE["scan"]))
    assert ranks[FALSE["audit"]] == hunted(site, "--host", FALSE["audit"])[0]["score"]
    assert ranks["10.1.3.1"] < 0.5 < ranks[FALSE["audit"]]


def test_a_host_a_name_and_a_domain_are_shown(site):
    assert "vault.acorn-backup.example 443/tcp 3 1.2G" in section(
        shown(site, FALSE["backup"]), "What it talked to"
    )
    assert "Reached by 6 inside hosts" in shown(site, "HUB.fleetdesk.example.")
    assert "hub.fleetdesk.example" in section(shown(site, "fleetdesk.example"), "Names under it")


def test_it_says_why_a_conversation_raised_nothing(site):
    assert "no beacon, since many hosts go there" in shown(site, "10.1.3.1", "--to", "hub.fleetdesk.example")
    assert "no beacon, since its destination is well known" in shown(
        site, TRUE["beacon"], "--to", "www.bing.com"
    )


def test_it_names_the_allowlist_entry_that_silenced_one(tmp_path):
    logs = new_logs()
    browse(logs, HOST)
    quiet.beacon(logs, HOST, name="c2.rare-box.example", count=60)
    (rules := tmp_path / "allow.toml").write_text(
        '[[allow]]\nport = 9\n[[allow]]\nname = "*.rare-box.example"\n'
    )
    given = logs.write(tmp_path / "logs"), "--allowlist", rules
    assert "allowlist's entry number 2" in cli("show", HOST, *given, "--to", "c2.rare-box.example").stdout
    assert cli("hunt", *given).stdout == "No alerts and no leads.\n"


def test_long_connections_and_large_uploads_are_leads(tmp_path):
    rows = [
        row(0, dst="45.9.8.7", duration=5 * 3600),
        row(1, orig_bytes=8_000_000, orig_ip_bytes=8_300_000, dst="45.9.8.8"),
    ]
    (log := tmp_path / "conn.log").write_text(tsv(rows))
    found = map(json.loads, cli("hunt", log, "--json").stdout.splitlines())
    assert {(one["behaviour"], one["alerted"]) for one in found} == {
        ("long_connection", False),
        ("upload", False),
    }
    done = cli("score", log)
    assert "No alerts" in done.stdout
    assert done.stderr.endswith(f"2 leads with too little evidence for an alert: see nidplug hunt {log}\n")


def test_what_is_unknown_or_ambiguous_gets_a_clear_error(site, tmp_path):
    firsts = [one["id"][0] for one in hunted(site)]
    for words, message in {
        ("show", "0123456789abc"): "no alert or lead has an id that starts with",
        ("show", max(firsts, key=firsts.count)): "is the start of several ids",
        ("show", "nowhere.example"): "knows nothing of 'nowhere.example'",
        ("show", TRUE["scan"], "--to", "10.9.9.9"): "has no flow from",
        ("hunt", "--since", "yesterday"): "is no time like",
        ("hunt", "--class", "becon"): "is none of beacon",
        ("hunt", "--host", "laptop"): "--host: 'laptop'",
        ("hunt", site / "logs"): "not both",
    }.items():
        done = cli(*words, "--state", site / "state")
        assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert "has no history" in cli("hunt", "--state", tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_a_name_stays_text(tmp_path):
    logs = new_logs()
    browse(logs, HOST)
    quiet.beacon(logs, HOST, name="=1+1'$(x)\x1b[2j\u202e.rare-box.example", count=60)
    cli("score", logs.write(tmp_path / "logs"), "--state", tmp_path / "state")
    [alert] = hunted(tmp_path)
    table, text = (cli("hunt", "--state", tmp_path / "state", *more).stdout for more in ((), ("--csv",)))
    detail = shown(tmp_path, alert["id"])
    assert not {"\x1b", "\u202e"} & set(table + text + detail)
    assert "'=1+1" in text
    assert "$(x)" not in section(detail, "Filters")


@pytest.mark.skipif(not shutil.which("zeek-cut"), reason="needs zeek-cut")
@pytest.mark.parametrize("host", [TRUE["beacon"], TRUE["tunnel"], TRUE["theft"]])
def test_the_filter_for_zeek_cut_finds_the_rows(site, host):
    [alert] = hunted(site, "--host", host)
    command = shown(site, alert["id"]).partition("# zeek-cut\n")[2].splitlines()[0]
    found = subprocess.run(
        ["sh", "-c", command], cwd=site / "logs", capture_output=True, text=True, check=True
    )
    assert abs(len(found.stdout.splitlines()) - alert["flows"]) <= 1
    assert alert["uids"][0] in found.stdout


def test_a_new_server_does_not_hide_behind_an_old_beacon(tmp_path):
    logs = new_logs(50)
    browse(logs, HOST)
    quiet.beacon(logs, HOST, 400, 0.2, name="agent.old-vendor.example")
    quiet.beacon(logs, HOST, 120, 0.2, name="c2.rare-box.example", start=logs.start + 40 * 3600, count=90)
    cli("score", logs.write(tmp_path / "logs"), "--state", tmp_path / "state")
    [alert] = hunted(tmp_path, "--new-since", "1d")
    assert "also c2.rare-box.example 90" in " ".join(
        cli("hunt", "--state", tmp_path / "state").stdout.split()
    )
    cli("allow", alert["id"], "--to", "agent.old-vendor.example", "--state", tmp_path / "state")
    old, new = shown(tmp_path, alert["id"]).partition("\nPeers\n")[2].splitlines()[1:3]
    assert (old.endswith("entry 1"), new.endswith("2026-01-02 16:00")) == (True, True)


def test_either_end_finds_an_incident_and_its_many_sources_are_named(tmp_path):
    logs = new_logs()
    for number in range(3):
        quiet.guessing(logs, f"45.9.8.{number + 1}", "ssh", 40 + 20 * number, 2, server=HOST)
    cli("score", logs.write(tmp_path / "logs"), "--state", tmp_path / "state")
    [alert] = hunted(tmp_path, "--host", HOST)
    assert re.findall(r"45\S+", section(shown(tmp_path, alert["id"]), "Sources")) == [
        "45.9.8.3",
        "45.9.8.2",
        "45.9.8.1",
    ]
    assert hunted(tmp_path, "--host", "45.9.8.2") == [alert]
    assert "passes these filters" in cli("hunt", "--state", tmp_path / "state", "--host", "10.9.9.9").stdout


def test_a_swept_host_and_another_vlan_are_told_apart(tmp_path):
    sweep = [
        one | {"id.resp_h": f"10.5.0.{n}", "id.resp_p": 445, "vlan": 1} for n, one in enumerate(scan(200))
    ]
    calls = [
        one | {"vlan": vlan, "uid": f"{one['uid']}v{vlan}"} for vlan in (1, 2) for one in beacon(30 * vlan)
    ]
    (log := tmp_path / "conn.log").write_text(tsv(sorted(sweep + calls, key=lambda one: one["ts"])))
    cli("score", log, "--state", tmp_path / "state")
    swept = shown(tmp_path, sweep[0]["id.orig_h"], "--to", "10.5.0.50")
    assert "this may be one" in swept
    assert "raised no alert" not in swept
    longer, shorter = hunted(tmp_path, "--class", "beacon")
    assert longer["sensor"] in section(shown(tmp_path, shorter["id"]), "Who else")
    sent = sum(one["orig_bytes"] for one in calls if one["vlan"] == 1)
    assert f"{volume(sent)} sent" in section(shown(tmp_path, shorter["id"]), "About")
