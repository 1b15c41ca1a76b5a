import pytest

from nidplug.alerts.alert import latest
from nidplug.alerts.classes import CLASSES
from nidplug.alerts.incidents import Incidents
from nidplug.alerts.policy import Policy
from nidplug.counts import Counts
from nidplug.settings import Settings
from tests.support.findings import findings_of
from tests.support.logs import flows_of, save


@pytest.fixture
def found(tmp_path):
    return lambda rows, labels: findings_of(flows_of(rows, tmp_path), labels)


@pytest.fixture
def incidents():
    return Incidents(Policy(), Counts())


@pytest.fixture
def raised(found, tmp_path):
    """The last state of each alert that these rows give, if they are found to be of these classes."""

    def raise_alerts(rows, labels, local_nets=None, allow=None):
        settings = Settings(local_nets=local_nets, allowlist=allow and save(tmp_path / "allow.toml", allow))
        incidents = Incidents(Policy.of(settings, ["Benign", *CLASSES]), Counts())
        return latest(incidents.add(found(rows, labels)) + incidents.updates())

    return raise_alerts
