from nidplug.alerts.alert import LEAD, latest
from nidplug.alerts.packed import Packed
from tests.support.siem import alert, detailed, new_server


def test_alerts_come_back_as_they_were():
    alerts = [
        detailed(1, trace=(-(1 << 63), 7), beats=((1.5, 2.0, 3.0),), callers=(("10.0.0.1", 2),)),
        detailed(2, evidence={"whole": 2, "fraction": 2.0}),
        detailed(3, evidence={"sent_bytes": 1 << 70}),
        new_server(4, sensor="not UTF-8: \udcff"),
    ]
    packed = Packed(alerts)
    assert repr(list(packed)) == repr(alerts)
    assert list(packed.blocks(3)) == [alerts[:3], alerts[3:]]
    assert packed[-1] == alerts[-1]


def test_the_latest_states_are_those_of_a_list():
    states = [alert(2), alert(1, first_ts=1e10), new_server(2), new_server(3)]
    assert list(Packed(states).latest()) == latest(states)


def test_ranking_keeps_the_order_of_equals_and_drops_a_lead_that_became_an_alert():
    leads = [alert(number, status=LEAD, score=0.2) for number in (1, 4)]
    alerts = [alert(3, score=0.6), alert(2, score=0.6), alert(1, score=0.9)]
    assert list(Packed(alerts).ranked_with(leads)) == [alerts[2], *alerts[:2], leads[1]]
