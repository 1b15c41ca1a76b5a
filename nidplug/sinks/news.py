"""Which states of an incident a SIEM gets."""

from collections.abc import Iterable

from nidplug.alerts.alert import Alert


def news_in(alerts: Iterable[Alert], every_state: bool) -> list[Alert]:
    return [alert for alert in alerts if (not alert.is_repeat if every_state else alert.is_news)]
