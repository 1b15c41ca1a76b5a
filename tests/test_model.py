import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from nidplug.errors import ModelError
from nidplug.features.sets import InputStream
from nidplug.judges.scorer import Scorer
from nidplug.model import BUILT_IN, FILES, Model
from nidplug_engines.engine import Checks
from tests.support.logs import flows_of, scan


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUILT_IN, tmp_path / "model")


def test_a_folder_is_written_as_it_was_read(folder):
    model = Model.load(folder)
    assert model.write() == model == Model.load(folder)


@pytest.mark.parametrize("name", [*FILES, "model.json"])
def test_a_damaged_or_missing_file_is_named(name, folder):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        Model.load(folder)
    (folder / name).unlink()
    with pytest.raises(ModelError, match=f"{name}: No such file"):
        Model.load(folder)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 2}, "newer nidplug"),
        ({"threshold": 7}, "between 0 and 1"),
        ({"classes": ["Benign"]}, "6 classes"),
        ({"features": ["tcp"]}, "does not match the features"),
        ({"features": ["tcp", "moon_phase"]}, "doesn't compute its features moon_phase"),
        ({"scaling": 1}, "damaged"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(change, words, folder):
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | change))
    with pytest.raises(ModelError, match=words):
        Model.load(folder)


@pytest.mark.parametrize("outputs", ["probabilities", "screen_probabilities"])
def test_an_engine_that_misses_the_stored_outputs_does_not_serve(outputs, folder):
    model, checks = Model.load(folder), Checks.read(folder)
    replace(checks, **{outputs: np.roll(getattr(checks, outputs), 1, axis=1)}).write(folder)
    with pytest.raises(ModelError, match="differ from the model's stored ones"):
        Scorer(model.write(), "cpu")


def test_a_model_gets_its_features_by_name(tmp_path):
    """As one from an earlier release must, once the sensor computes more."""
    records = flows_of(scan(), tmp_path).records
    names = ("pair_novel", "tcp", "duration_ms")
    features = InputStream("nidplug", names).extract(records, None)
    np.testing.assert_array_equal(features.inputs, [features[name] for name in names])
    assert features.inputs[0, -1] == pytest.approx(60, 0.01)
