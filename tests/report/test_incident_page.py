import json
import re
import shlex
from ipaddress import ip_address

import pytest

from nidplug.alerts.alert import LEAD, Peer
from nidplug.alerts.packed import Packed
from nidplug.cli.reporting import report_scored
from nidplug.hunting.search import Row
from nidplug.report import incident_page
from nidplug.report.incident_page import Origin, write_report
from nidplug.settings import Settings
from nidplug.sources.logs.read import SAMPLE
from tests.support.browser import CHROMIUM, chromium
from tests.support.logs import save, scan, tsv
from tests.support.program import cli
from tests.support.siem import alert

HOSTILE = "</script><!--<script><img src=x onerror=document.title=1>\"'\x1b\u202e\udc80"
INERT = HOSTILE[:-3] + r"\u{1b}\u{202e}\u{dc80}"
HOSTS, TARGETS = "#incidents .incident > :nth-child(2)", "#incidents .incident > :nth-child(3)"


@pytest.fixture(scope="module")
def running():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(running):
    running.complaints.clear()
    yield running
    running.wait_for_frame()
    assert running.complaints == []


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def write(page, incidents):
    rows = [Row(one, one.first_ts, 3) for one in incidents]
    write_report(page, rows, Origin("--state s", has_history=True))
    return page


def of(host, number, **changes):
    return alert(number, src=host, subject=f"from {host}", **changes)


def three():
    lead = {"status": LEAD, "doubt": "many hosts go there", "first_ts": 1.6e9, "last_ts": 1.6e9}
    return [
        of("10.0.0.10", 0xA, score=0.8, behaviour="beacon", name="a.example", flows=7),
        of("10.0.0.9", 0xB, score=0.79, behaviour="guessing", name="b.example", flows=90),
        of("10.0.0.9", 0xC, score=0.4, behaviour="upload", label="Exfiltration", name="c.example", **lead),
    ]


def data(page, kind):
    return [json.loads(text) for text in re.findall(f'data-kind="{kind}">(.*?)</script>', page.read_text())]


def test_the_demos_incidents_each_have_the_plot_that_decides_them(browser, page):
    cli("hunt", SAMPLE, "--report", page)
    browser.open(page)
    for behaviour, plot in (("scan", "Ports"), ("flood", "Flows"), ("beacon", "Gap"), ("dns_tunnel", "Gap")):
        browser.enter("#behaviour", behaviour)
        assert browser.texts("figcaption")[0].startswith(plot)
        assert len(browser.texts("figure .mark")) > 10
        assert not re.search(
            "NaN|undefined|Infinity", browser.run("document.querySelector('main').innerHTML")
        )
    assert all(name.endswith(".copper-relay.example") for name in browser.texts(".names li") or [""])
    assert browser.texts(".copyable .muted")[2:] == ["zeek-cut", "Kibana", "Splunk"]


def test_the_commands_fit_a_shell_and_work(browser, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = save(tmp_path / "it's $(here)" / "conn.log", tsv(scan()))
    cli("score", log.relative_to(tmp_path), "--local-nets", "10.0.0.0/8", "--report", page)
    browser.open(page)
    show, allow = map(shlex.split, browser.texts("code")[:2])
    assert show[3:] == [str(log), "--local-nets", "10.0.0.0/8"]
    assert f"Alert {show[2]}" in cli(*show[1:]).stdout
    assert cli(*allow[1:]).exit_code == 0
    assert "10.0.0.1" in (tmp_path / "allowlist.toml").read_text()
    browser.call("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    browser.click(".copyable button")
    assert shlex.split(browser.run("navigator.clipboard.readText()")) == show


def test_score_lists_leads_but_not_one_that_became_an_alert(page, tmp_path):
    leads = [alert(number, status=LEAD, score=0.2) for number in (1, 2)]
    ranked = Packed([alert(1)]).ranked_with(leads)
    report_scored(page, ranked, [], 9, Settings(state=tmp_path), [tmp_path / "conn.log"])
    assert [(int(row[0]), row[1]) for row in data(page, "incidents")[0]] == [(1, True), (2, False)]
    assert shlex.split(data(page, "about")[0]["arguments"]) == ["--state", str(tmp_path)]


def test_text_from_logs_stays_text(browser, page):
    texts = dict.fromkeys(("label", "behaviour", "sensor", "name", "doubt", "model", "technique"), HOSTILE)
    lists = dict.fromkeys(("uids", "examples"), (HOSTILE,)) | {"reasons": (f"{HOSTILE}.",)}
    hostile = alert(1, peers=(Peer("192.0.2.1", HOSTILE, None, 1),), **texts, **lists)
    browser.open(write(page, [hostile, alert(2)]))
    assert browser.texts(".names li") == browser.texts(TARGETS)[:1] == [INERT]
    assert browser.texts("img") == []
    assert browser.run("document.title") == "nidplug report"
    assert not set("\x1b\u202e") & set(browser.texts("main")[0])


def test_the_policy_admits_no_other_script(browser, page):
    page.write_text(write(page, three()).read_text() + "<script>document.title = 'ran'</script>")
    browser.open(page)
    assert browser.run("document.title") == "nidplug report"
    assert "Content Security Policy" in str(browser.complaints.pop())
    assert "default-src 'none'" in page.read_text()
    assert "unsafe-" not in page.read_text()


def test_search_filters_and_sorting(browser, page):
    browser.open(write(page, three()))

    def listed():
        return "".join(name[0] for name in browser.texts(TARGETS))

    assert browser.texts("#hosts .host > :nth-child(2)") == ["10.0.0.9", "10.0.0.10"]
    for control, value, expected in (
        ("#search", "B.EXAMPLE", "b"),
        ("#search", "10.0.0.9 -guessing", "c"),
        ("#search", "(nothing", ""),
        ("#status", "alerts", "ab"),
        ("#behaviour", "upload", "c"),
        ("#time", "end 86400", "ab"),
    ):
        browser.enter(control, value)
        assert listed() == expected
        browser.click("[type=reset]")
    browser.click("#hosts-0")
    assert listed() == "bc"
    browser.click("#all-hosts")
    for column, expected in ((5, "bac"), (5, "cab"), (2, "bca"), (10, "cab"), (1, "abc")):
        browser.click(f"#columns > :nth-child({column})")
        assert listed() == expected


def test_links_and_keys(browser, page):
    browser.open(write(page, three()), f"#{0xC:016x}")
    assert browser.texts("#detail .notice") == ["No alert, since many hosts go there."]
    browser.press("ArrowUp")
    assert browser.run("location.hash") == f"#{0xB:016x}"
    browser.press("/", "c", ".", "e", "Enter")
    assert browser.texts(TARGETS) == ["c.example"]
    assert browser.run("document.activeElement.id") == "incidents"
    browser.click(".others a")  # to one that the search hides
    browser.wait_for_frame()
    assert browser.texts("#incidents [aria-selected=true] > :nth-child(3)") == ["b.example"]
    browser.run("location.hash = 'ff'")
    browser.wait_for_frame()
    assert browser.texts("#detail") == ["No id here starts with ff."]


def test_light_and_dark(browser, page):
    browser.open(write(page, []))
    assert browser.texts("#detail") == ["No alerts and no leads."]
    colour = "getComputedStyle(document.body).backgroundColor"
    first = browser.run(colour)
    browser.click("#theme")
    assert browser.run(colour) != first


def test_a_long_list_is_drawn_in_part_and_says_which_lack_plots(browser, page, monkeypatch):
    monkeypatch.setattr(incident_page, "MOST_DETAILED", 1000)
    hosts = [str(ip_address("10.0.0.0") + number) for number in range(1100)]
    beats = ((1700000001.0, 5.0, 100.0),)
    browser.open(write(page, [of(host, number, beats=beats) for number, host in enumerate(hosts)]))
    assert len(browser.texts("[role=option]")) < 100
    browser.run(f"location.hash = '{999:016x}'")
    browser.wait_for_frame()
    assert len(browser.texts("figure")) == 2
    browser.run("document.getElementById('incidents').focus()")
    browser.press("End")
    assert browser.texts(HOSTS)[-1] == hosts[-1]
    assert "Only the best 1,000 have plots" in browser.texts("#detail .notice")[0]
