import mmap
import resource
import tempfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from nidplug.errors import InputError
from nidplug.features.stream import NAMES
from nidplug.flows import FLOW
from nidplug.model import BUILT_IN
from nidplug.sources.reading import Reading
from nidplug_engines.engine import Checks
from nidplug_engines.export import load_screen
from nidplug_engines.networks.glt import Glt, GltConfig
from nidplug_training.data import spool
from nidplug_training.data.captures import Capture, count_classes, read_captures
from nidplug_training.data.dataset import Dataset
from nidplug_training.data.labels import class_of
from nidplug_training.data.splits import TEST, TRAIN, VALIDATION, split
from nidplug_training.fitting.epochs import Schedule, _Progress, predict, run_epochs
from nidplug_training.fitting.losses import power_smoothed
from nidplug_training.fitting.splice import spliced
from nidplug_training.judging.metrics import confusion, measure
from tests.support.logs import flows_of, row


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *(((word,), "Benign") for word in ("benign", " BENIGN ", "normal.", "0", "False")),
        *(((word,), None) for word in ("Unknown", "background", "", None)),
        (("Benign", "From_benign-To_benign-Scanner"), "Benign"),
        *(((words,), "Benign") for words in ("not malicious", "Non-Attack", "FP", "flow=From-Normal-V42")),
        (("flow=Background-UDP",), None),
        (("Abnormal",), "Abnormal"),
        (("1",), "Attack"),
        (("Malicious", "-"), "Attack"),
        (("Malicious", "PartOfAHorizontalPortScan"), "Scan"),
        (("malicious", "DDoS"), "Flood"),
        (("Malicious   C&C", "Torii"), "Command_And_Control"),
        (("SSH-Patator",), "Brute_Force"),
        (("Brute_Force",), "Brute_Force"),
        (("Command_And_Control",), "Command_And_Control"),
        (("Malicious", "From_malicious-Malware_data_exfiltration-RemcosRAT"), "Exfiltration"),
        (("Malicious", "FileDownload"), "FileDownload"),
        (("Kudos Access",), "Kudos Access"),
    ],
)
def test_labels_as_people_write_them(written, meant):
    assert class_of(*written) == meant


def test_class_weights_follow_the_papers_equation():
    assert power_smoothed(np.array([900, 100])).weight.tolist() == pytest.approx(
        [(1000 / 1800) ** 0.15, 5**0.15]
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_figures_agree_with_scikit_learn(pairs):
    truth, called = np.array(pairs).T
    figures = measure(confusion(truth, called, 4), "BXYZ")
    assert figures["accuracy"] == pytest.approx(reference.accuracy_score(truth, called))
    assert figures["macro_f1"] == pytest.approx(
        reference.f1_score(truth, called, labels=np.unique(truth), average="macro")
    )
    assert figures["detection_rate"] == pytest.approx(
        reference.recall_score(truth > 0, called > 0, zero_division=0)
    )


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(1, 300)), min_size=1, max_size=8))
def test_every_class_keeps_half_its_flows_for_training(runs):
    labels = np.repeat(*np.array(runs).T).astype(np.int16)
    parts = split(Capture("", np.zeros(len(labels), FLOW), labels, tuple("BXYZ")), 0)
    assert all((parts[labels == code] == TRAIN).mean() >= 0.5 for code in set(labels) - {-1})


def test_the_future_is_held_out_and_no_window_crosses_into_it(tmp_path):
    records = flows_of([row(n, orig_pkts=n + 1) for n in range(200)], tmp_path).records
    capture = Capture("", records, np.zeros(200, np.int16), ("Benign",))
    dataset = Dataset([capture], ("Benign",), 1000, 0)
    assert dataset.parts[0].tolist() == [TRAIN] * 160 + [VALIDATION] * 20 + [TEST] * 20
    scaling = dataset.fit_scaling()
    assert np.expm1(scaling.high[NAMES.index("orig_pkts")]) == pytest.approx(
        160
    )  # fitted on training flows only
    windows = dataset.examples(TEST, scaling).windows
    assert windows.any(axis=2).sum(axis=1).tolist() == [*range(1, 11), *[10] * 10]


def test_a_long_log_is_sampled_but_a_rare_class_is_kept_whole(tmp_path):
    labels = (np.arange(5000) % 100 == 0).astype(np.int16)
    capture = Capture(
        "", np.resize(flows_of([row()], tmp_path).records, 5000), labels, ("Benign", "rare", "RARE")
    )
    assert count_classes([capture]) == {"Benign": 4950, "rare": 50}
    dataset = Dataset([capture], ("Benign", "Rare"), 600, 0)
    assert np.bincount(dataset.examples(TRAIN, dataset.fit_scaling()).classes).tolist() == [560, 40]


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    pair = rng.random((600, 10, 4), np.float32), rng.integers(2, size=600)

    def train(name):
        torch.manual_seed(0)
        glt = Glt(GltConfig(4, 2, width=8, layers=1, heads=2, feed_forward=8, lstm=8, head=8))
        schedule = Schedule(4, 1e-2, 0, tmp_path / name)
        return run_epochs(
            glt, torch.nn.CrossEntropyLoss(), pair, pair, schedule, name
        ), glt.output.weight.tolist()

    def interrupt_after_two(progress, path, save=_Progress.save):
        save(progress, path)
        if len(progress.losses) == 2:
            raise KeyboardInterrupt

    unbroken = train("unbroken")
    monkeypatch.setattr(_Progress, "save", interrupt_after_two)
    with pytest.raises(KeyboardInterrupt):
        train("broken")
    assert train("broken") == unbroken


def test_a_spliced_window_mixes_whole_contexts_and_keeps_a_new_hosts_zeros():
    windows = np.full((2, 10, len(NAMES)), 0.25, np.float16)
    windows[1, :7], windows[1, 7:] = 0, 0.75
    mixed = spliced(windows, 400, np.random.default_rng(0), NAMES)
    assert set(mixed.any(2).sum(1).tolist()) == {3, 10}
    contexts = mixed[:, -3:, NAMES.index("channel_flows") :].reshape(400, 3, 5, -1)
    assert (contexts == contexts[:, :1, :, :1]).all()
    assert 0.3 < np.mean(contexts.min((1, 2, 3)) != contexts.max((1, 2, 3))) < 0.5  # half the pairs are alike
    assert (mixed[:, -2, 0] != mixed[:, -1, 0]).any()


@pytest.mark.parametrize(
    "names",
    [
        ("pair_flows", "orig_pkts", "target_flows", "pair_failed", "duration"),
        ("target_flows", "pair_flows", "pair_failed"),
        ("duration", "orig_pkts"),
    ],
)
def test_splicing_finds_the_contexts_among_any_features_in_any_order(names):
    windows = np.full((2, 10, len(names)), 0.25, np.float16)
    windows[1] = 0.75
    newest = spliced(windows, 400, np.random.default_rng(0), names)[:, -1]
    keys = [name.partition("_")[0] if name.startswith(("pair", "target")) else "own" for name in names]
    together = (newest[:, :, None] == newest[:, None]).all(0)
    assert together.tolist() == [[first == second for second in keys] for first in keys]


def test_a_capture_in_a_file_gives_what_one_in_memory_does(office_log, monkeypatch):
    def parts():
        [capture] = read_captures([office_log], Reading(details=True), keep_details=True)
        dataset, benign = Dataset([capture], capture.classes, 500, 0), capture.select(capture.labels == 0)
        windows = dataset.examples(TRAIN, dataset.fit_scaling()).windows
        return capture, [
            array.tobytes() for array in (windows, benign.records["ts"], benign.details["source"])
        ]

    in_memory = parts()[1]
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 1000)
    capture, in_file = parts()
    assert isinstance(capture.records.base, mmap.mmap)
    assert in_file == in_memory

    monkeypatch.setattr(tempfile, "tempdir", str(office_log / "no folder"))
    with pytest.raises(InputError, match="Set TMPDIR"):
        parts()


def test_one_reading_gives_the_windows_of_several(office_log):
    [capture] = read_captures([office_log], Reading(details=True))
    dataset = Dataset([capture, capture], capture.classes, 500, 0)
    wanted, scaling = (
        [(dataset, TRAIN), (dataset, TEST), (dataset.sample(700, 0), TRAIN)],
        dataset.fit_scaling(),
    )
    for together, (one, part) in zip(dataset.gather(wanted, scaling), wanted, strict=True):
        np.testing.assert_equal(vars(together), vars(one.examples(part, scaling)))


def test_a_stored_screen_is_read_back_for_training():
    checks = Checks.read(BUILT_IN)
    probabilities = predict(load_screen(BUILT_IN), checks.windows[:, -1])
    np.testing.assert_allclose(probabilities, checks.screen_probabilities, atol=1e-5)


def test_more_large_captures_than_the_usual_limit_of_open_files(monkeypatch):
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 0)
    limits, arrays = resource.getrlimit(resource.RLIMIT_NOFILE), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        for _ in range(300):
            (one := spool.Spool(FLOW)).add(np.zeros(1, FLOW))
            arrays.append(one.finish())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sum(map(len, arrays)) == 300
