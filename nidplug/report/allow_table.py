"""The allowlist's entries and their hits, for a person."""

from collections.abc import Iterator, Sequence

from nidplug.alerts.rules import Rule
from nidplug.base.text import utc
from nidplug.hunting.allowing import Hits
from nidplug.report.columns import brief_count, lines

_HEADINGS = ("No", "Hits", "Flows", "Last hit", "Until", "State", "Comment")
_COMMENT_WIDTH = 52
_YEAR_10000 = 253402300800


def standing(rule: Rule, hits: Hits | None, now: float) -> str:
    return "expired" if rule.end < now else "stale" if hits and not hits.incidents else ""


def _about(rule: Rule) -> str:
    """Its comment or else its keys, cut at the end, since a sentence is told by its start."""
    networks = (str(net if net.num_addresses > 1 else net[0]) for net in (*rule.src, *rule.host, *rule.dst))
    ports = (f"port {low}" + (f"-{high}" if high > low else "") for low, high in rule.ports)
    keys = (rule.behaviour or rule.label, *networks, *rule.names, rule.exact_name, *ports, rule.proto)
    text = rule.comment or " ".join(filter(None, keys))
    return text if len(text) <= _COMMENT_WIDTH else text[: _COMMENT_WIDTH - 1] + "…"


def entry_lines(rules: Sequence[Rule], hits: Sequence[Hits] | None, now: float) -> Iterator[str]:
    def cells(at: int, rule: Rule) -> tuple[str, ...]:
        own = hits[at] if hits else None
        return (
            str(at + 1),
            brief_count(own.incidents) if own else "",
            brief_count(own.flows) if own else "",
            utc(own.last_ts)[:10] if own and own.last_ts else "",
            utc(max(rule.end, 0))[:10] if rule.end < _YEAR_10000 else "never",
            standing(rule, own, now),
            _about(rule),
        )

    return lines(_HEADINGS, (cells(*one) for one in enumerate(rules)), ("Comment",), ("No", "Hits", "Flows"))
