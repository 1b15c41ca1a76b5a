import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug_training.simulation.log import write_log
from nidplug_training.simulation.office import attacked_office, labelled_table

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers fill the cores already. PyTorch, XGBoost and scikit-learn read this as they load.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in [name for name in os.environ if name.startswith("NIDPLUG_") and name != "NIDPLUG_TEST_DATA"]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def scorer():
    return Scorer(Model.load(), "cpu")


@pytest.fixture(scope="session")
def office_log(tmp_path_factory):
    """A labelled hour with a scan, a brute force, a beacon and a flood; not the demo's."""
    path = tmp_path_factory.mktemp("office") / "conn.log"
    write_log(path, labelled_table(attacked_office(seed=2)))
    return path


@pytest.fixture
def warnings():
    """What nidplug has warned of so far."""
    said, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: said.append(record.getMessage())
    logging.getLogger("nidplug").handlers = [handler]
    yield said
    logging.getLogger("nidplug").handlers = []
