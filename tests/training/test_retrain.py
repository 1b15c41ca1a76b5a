import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from nidplug.features.stream import NAMES
from nidplug.flows import UNIDENTIFIED
from nidplug.model import BUILT_IN, Model
from nidplug.sources.reading import Reading
from nidplug_training.cli import retrain as command
from nidplug_training.data.captures import read_captures
from nidplug_training.fitting import distil, from_captures
from nidplug_training.judging import compare, planted
from nidplug_training.judging.calibrate import THRESHOLDS, AlertRates
from nidplug_training.settings import Settings
from nidplug_training.simulation import shapes
from nidplug_training.simulation.corpus import simulate
from nidplug_training.simulation.log import to_table, write_log
from nidplug_training.simulation.office import attacked_office, hosts, labelled_table
from tests.support.logs import row, save, scan, tsv
from tests.support.program import alerts_in, cli, engine, wait_until
from tests.support.side_logs import side_tsv, tunnel
from tests.support.suricata import eve_flow


@pytest.fixture(scope="module", autouse=True)
def _briefly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(command, "_SCENES", 40)
        patch.setattr(from_captures, "SCREEN_EPOCHS", 5)
        patch.setattr(from_captures, "_SPLICED_SCREEN_EPOCHS", 3)
        patch.setattr(compare, "_MOST_TREE_ROWS", 100)
        patch.setattr(distil, "_MOST_SPLICED", 2000)
        patch.setattr(planted, "ROUNDS", 1)
        yield


def retrain(*arguments):
    result = cli("retrain", *arguments)
    assert result.exit_code == 0, result.stderr
    return result


def figures(log, model):
    assert cli("evaluate", log, "--model", model, "--json", model.parent / "figures.json").exit_code == 0
    return json.loads((model.parent / "figures.json").read_text())


@pytest.fixture(scope="module")
def own_names(office_log, tmp_path_factory):
    text = office_log.read_text().replace("Command_And_Control", "Miner").replace("\tScan\n", "\tport scan\n")
    return save(tmp_path_factory.mktemp("own") / "conn.log", text)


@pytest.fixture(scope="module")
def model(own_names):
    result = retrain(own_names, "--out", own_names.parent / "model", "--epochs", 12)
    assert "Benign 1,648, Brute_Force 80, Flood 1,200, Miner 90, Scan 300" in result.stderr
    return own_names.parent / "model"


def test_a_model_trained_afresh_serves_another_day(model, tmp_path):
    write_log(log := tmp_path / "conn.log", labelled_table(attacked_office(seed=3)))
    save(log, log.read_text().replace("Command_And_Control", "MINER"))
    measured = figures(log, model)
    assert min(measured["accuracy"], measured["detection_rate"], 1 - measured["false_positive_rate"]) > 0.95
    cli("score", log, "--model", model, "--out", tmp_path)
    assert {"Scan", "Miner"} <= {alert["label"] for alert in alerts_in(tmp_path)}
    assert "Nidplug::Attack" in (tmp_path / "notice.log").read_text()
    report = (model / "report.html").read_text()
    assert all(
        words in report
        for words in ("Tree baseline", "Confusion matrix", "False alerts per day", "data:image/svg")
    )


def test_fine_tuning_keeps_the_classes_that_the_new_logs_lack(model, own_names, tmp_path):
    rows = [
        row(n, port=9, label="Ransom", orig_bytes=1e6, orig_ip_bytes=2e6) if n % 3 else row(n, label="0")
        for n in range(600)
    ]
    log = save(tmp_path / "conn.log", tsv(rows))
    retrain(log, "--from", model, "--out", tmp_path / "tuned", "--epochs", 10)
    assert Model.load(tmp_path / "tuned").classes == (*Model.load(model).classes, "Ransom")
    assert figures(log, tmp_path / "tuned")["per_class"]["Ransom"]["recall"] > 0.95
    assert figures(own_names, tmp_path / "tuned")["per_class"]["Miner"]["recall"] > 0.9


def test_a_class_that_the_built_in_model_lacks_gets_the_epochs_to_be_learnt(tmp_path):
    rows = [
        row(n, port=9, label="Ransom", orig_bytes=1e6, orig_ip_bytes=2e6)
        if n % 10 == 0
        else row(n, label="0")
        for n in range(400)
    ]
    captures = [
        *read_captures([save(tmp_path / "conn.log", tsv(rows))], Reading(details=True)),
        *simulate(10, 1),
    ]
    (tmp_path / "model").mkdir()
    trained = from_captures.train_on_captures(captures, Settings(most_examples=1200), Model.load(), tmp_path)
    found = compare.outcome_of(trained.model.write(), trained).figures(False)
    assert found["per_class"]["Ransom"]["recall"] == 1


def test_fine_tuning_keeps_a_models_own_choice_of_features(model, own_names, tmp_path, monkeypatch):
    """As after an upgrade, when the sensor computes more features than a stored model knows."""
    names, old = NAMES[::-3], tmp_path / "old"
    with monkeypatch.context() as earlier:
        earlier.setattr(from_captures, "learnable", lambda *_: names)
        retrain(own_names, "--out", old, "--epochs", 4)
    out = shutil.copytree(model, tmp_path / "tuned")  # so it is compared with a model of all the features
    cli("retrain", own_names, "--from", old, "--out", out, "--epochs", 3)
    [tuned] = [found for found in map(Model.load, tmp_path.glob("tuned*")) if found.training["from"]]
    assert (tuned.features, tuned.scaling) == (names, Model.load(old).scaling)
    assert figures(own_names, tuned.folder)["per_class"]["Scan"]["recall"] > 0.9


def test_calibrating_into_a_model_calibrates_that_model(model, own_names, tmp_path):
    out = shutil.copytree(model, tmp_path / "model")
    assert cli("calibrate", own_names, "--alerts-per-day", 1000, "--out", out).exit_code == 0
    assert Model.load(out).name == Model.load(model).name


def test_a_worse_model_is_kept_aside(own_names, tmp_path):
    out = shutil.copytree(BUILT_IN, tmp_path / "model")
    result = cli("retrain", own_names, "--out", out, "--epochs", 1)
    assert result.exit_code == 2
    assert "worse than the current model: on held-out flows from the logs" in result.stderr
    assert "no longer knows Command_And_Control, Exfiltration" in result.stderr
    assert Model.load(out).name == Model.load().name
    retrain(own_names, "--out", out, "--epochs", 1, "--force")
    assert (
        Model.load(out).name == Model.load(tmp_path / "model.rejected-1").name
    )  # the seed fixes the weights
    assert Model.load(tmp_path / "model.previous-1").name == Model.load().name


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (scan(), "nidplug label"),
        (scan(label="benign"), "--benign"),
        (scan(label="scan"), "--from"),
        ([row(label=0), row(label=1)], "too few"),
    ],
)
def test_labels_that_cannot_teach_are_refused_with_the_way_forward(rows, words, tmp_path):
    result = cli("retrain", save(tmp_path / "conn.log", tsv(rows)), "--out", tmp_path / "model")
    assert result.exit_code == 2
    assert words in result.stderr
    assert not (tmp_path / "model").exists()


def test_a_folder_of_other_things_is_never_replaced(office_log):
    assert "not a model folder" in cli("retrain", office_log, "--out", office_log.parent, "--force").stderr


@pytest.mark.parametrize("feature_set", ["nsl-kdd", "unsw-nb15"])
def test_a_model_on_a_classic_set_serves_live(feature_set, office_log, tmp_path):
    text = office_log.read_text().replace("\tlabel\n", "\tlabel\thistory\n").splitlines()
    log = save(
        tmp_path / "conn.log", "".join(line + "\n" if line[0] == "#" else line + "\tS\n" for line in text)
    )
    retrain(log, "--set", feature_set, "--out", tmp_path / "model", "--epochs", 6)
    with engine(tmp_path / "out", "--watch", log, "--model", tmp_path / "model") as running:
        wait_until(
            lambda: ("Scan", "10.1.2.23") in [(a["label"], a["src"]) for a in alerts_in(running.out)],
            "the scan",
        )
    result = cli("score", save(tmp_path / "eve.json", eve_flow(1)), "--model", tmp_path / "model")
    assert ("needs sloss, dloss" in result.stderr) == (feature_set == "unsw-nb15") == (result.exit_code == 2)


def office_with_agent(seed, path):
    """The site's own agent calls home on an odd port, much as a beacon would."""
    s = attacked_office(seed)
    calls = s.calls(s.paced(600, 5, 0.02), hosts("10.1.2.21"), hosts("192.0.2.200"), 7447)
    s.add(shapes.session(calls, s.around(600, 1400, 0.01), 900, 1.5, UNIDENTIFIED, 3))
    records = s.capture("").records
    records["ts"] += seed * 86400
    write_log(path, to_table(records))
    return path


def test_a_false_alert_is_marked_retrained_reloaded_and_gone(tmp_path):
    model, logs = shutil.copytree(BUILT_IN, tmp_path / "model"), tmp_path / "logs"
    logs.mkdir()
    monday = office_with_agent(1, logs / "conn.1.log")
    with engine(tmp_path / "out", "--watch", logs, "--model", model) as running:
        flows = len(monday.read_text().splitlines()) - 8
        [false] = wait_until(lambda: [a for a in alerts_in(running.out) if a["dst_port"] == 7447], "it")
        marks = ("--alerts", running.out / "alerts.jsonl", "--false", false["id"])
        assert cli("label", monday, *marks, "--out", tmp_path / "marked.log").exit_code == 0
        # Forced, since the figures on so few held-out scenes are noise.
        tuned = retrain(tmp_path / "marked.log", "--from", model, "--out", model, "--epochs", 1, "--force")
        assert "1 gone, 4 kept, 0 new" in tuned.stdout
        running.wait_for(f"now scoring with model {Model.load(model).name}")
        office_with_agent(2, tmp_path / "tuesday").rename(logs / "conn.2.log")
        wait_until(lambda: len(running.scored) == 2 * flows, "the next day")
        running.stop()
    tuesday = [alert for alert in alerts_in(running.out) if alert["model"] != false["model"]]
    assert sorted((alert["label"], alert["dst"]) for alert in tuesday) == [
        ("Brute_Force", "10.1.0.22"),
        ("Command_And_Control", "203.0.113.9"),
        ("Flood", "10.1.0.80"),
        ("Scan", "10.1.0.5"),
    ]


def scored(logs, folder, *options):
    cli("score", logs, "--out", folder, *options)
    return {(alert["behaviour"], alert["dst_port"]): alert for alert in alerts_in(folder)}


def test_ordinary_traffic_teaches_only_the_alerts_that_are_marked_false(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    office_with_agent(0, logs / "conn.log")
    save(logs / "dns.log", side_tsv(tunnel(100, start=1_767_258_000 - row()["ts"]), "dns"))
    before, model = scored(logs, tmp_path / "before"), tmp_path / "model"
    agent, lookups = before["beacon", 7447], before["dns_tunnel", 53]
    refused = cli("retrain", "--benign", logs, "--false", "x", "--out", model)
    assert "raises no alert x" in refused.stderr
    assert agent["id"] in refused.stdout

    state, scan = tmp_path / "state", before["scan", None]
    cli("score", logs, "--state", state)
    cli("mark", agent["id"], "false", "--state", state)
    cli("mark", scan["id"], "true", "--state", state)
    stored = (state / "nidplug.marks").read_text()
    save(state / "nidplug.marks", stored.replace(agent["id"], "0" * 16))  # as if another model had raised it
    marks = "--state", state, "--false", lookups["id"][:8]
    said = retrain("--benign", logs, *marks, "--out", model, "--epochs", 1).stdout
    for alert in before.values():
        fate = "marked false" if alert in (agent, lookups) else "as labelled" if alert is scan else "left out"
        assert re.search(f"{alert['id']} .* {fate}", said)
    taught = Model.load(model).training["logs"][0]["classes"]
    assert (
        80 < taught.pop("Command_And_Control") <= 90
    )  # the other beacon, which must not be lost with the false one
    assert taught == {"Benign": 1648 + 600, "Scan": 300}
    assert "Scan" in Model.load(model).vetted
    for text in said, (model / "report.html").read_text():
        assert all(words in text for words in ("1 gone, 5 kept, 0 new", "from a rule", "beacons, 2 to 30 s"))
    allowlist = save(tmp_path / "allow.toml", re.search(r"\[\[allow]](\n.+)+", said)[0])
    after = scored(logs, tmp_path / "after", "--model", model, "--allowlist", allowlist)
    assert after.keys() == before.keys() - {("beacon", 7447), ("dns_tunnel", 53)}
    assert after["scan", None]["flows"] > 0.95 * 300


def test_a_correction_that_costs_another_alert_is_refused_even_in_a_new_folder(model, tmp_path):
    base = shutil.copytree(model, tmp_path / "base")
    calibrated = Model.load(base)
    noted = calibrated.training | {"calibration": {"alerts_per_day": 5, "days": 7}}
    replace(calibrated, threshold=0.985, training=noted).write()
    rows = [
        item | {"uid": f"C{host}x{item['uid']}"}
        for host in range(1, 6)
        for item in scan(300, host * 4000, src=f"10.0.0.{host}", label="benign" if host > 1 else None)
    ]
    log, out = save(tmp_path / "conn.log", tsv(rows)), tmp_path / "tuned"
    result = cli("retrain", log, "--from", base, "--out", out, "--epochs", 5)
    assert (result.exit_code, out.exists()) == (2, False)
    assert re.findall(r"from (\S+) to \S+ was not marked false", result.stderr) == ["10.0.0.1"]
    assert all(words in result.stderr for words in ("--false ID", "--force", "kept the calibrated threshold"))
    assert "[[allow]]" in result.stdout
    assert Model.load(tmp_path / "tuned.rejected-1").threshold == 0.985


@pytest.mark.parametrize(
    ("counts", "days", "chosen"),
    [
        ({}, 0.1, 0.9),
        ({}, 7, 0.5),
        ({0.7: 30}, 7, 0.8),  # within the budget, but too near it
        ({0.9999: 99}, 0.1, 0.9),
        ({0.9: 99, 0.93: 99, 0.97: 99}, 7, 0.95),
        (dict.fromkeys(THRESHOLDS[1:], 99), 7, None),
    ],
)
def test_a_threshold_is_lowered_only_on_evidence_and_one_odd_count_refuses_nothing(counts, days, chosen):
    assert AlertRates(dict.fromkeys(THRESHOLDS, 0) | counts, days).choose(0.9, budget=5) == chosen


def test_a_quiet_hour_lowers_no_threshold(tmp_path):
    log = save(tmp_path / "conn.log", tsv([row(n * 100) for n in range(30)]))
    assert (
        "goes no lower" in cli("calibrate", log, "--alerts-per-day", 50, "--out", tmp_path / "model").stderr
    )
    assert Model.load(tmp_path / "model").threshold == Model.load().threshold


def test_calibrate_meets_the_budget_or_says_that_it_cannot(tmp_path):
    records = [scene.records[:400] for scene in simulate(30, seed=4)]
    write_log(log := tmp_path / "conn.log", to_table(np.concatenate(records, dtype=records[0].dtype)))

    def calibrate(budget, *target):
        result = cli("calibrate", log, "--alerts-per-day", budget, *target)
        assert result.exit_code == 0, result.stderr
        table = map(str.split, result.stdout.splitlines()[1:-1])
        return {float(cells[0]): (int(cells[1]), float(cells[2])) for cells in table}

    rows = calibrate(1e6, "--out", tmp_path / "model")
    budget = rows[0.999][1] + 0.05
    alerts, per_day = calibrate(budget, "--model", tmp_path / "model")[
        Model.load(tmp_path / "model").threshold
    ]
    cli("score", log, "--model", tmp_path / "model", "--out", tmp_path)
    assert len(alerts_in(tmp_path)) == alerts < rows[0.5][0]
    assert per_day <= budget
    loud = save(tmp_path / "loud.log", tsv(scan(1000)))
    assert "allowlist" in cli("calibrate", loud, "--alerts-per-day", 0, "--out", tmp_path / "other").stderr
    assert "built-in model stays" in cli("calibrate", log, "--alerts-per-day", 1).stderr
