"""Filters that find an incident's rows in other tools. Only addresses, numbers and plain names go into them."""

import re
from datetime import UTC, datetime

from nidplug.alerts.alert import Alert
from nidplug.alerts.narrowest import is_relayed

_MOST_PEERS = 8
_PLAIN_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]*")
_COLUMNS = {
    "conn": "ts uid id.orig_h id.resp_h id.resp_p service duration orig_bytes resp_bytes conn_state",
    "dns": "ts uid id.orig_h id.resp_h id.resp_p query qtype_name rcode_name answers",
    "http": "ts uid id.orig_h id.resp_h id.resp_p host method uri status_code user_agent",
}


def _either(parts: list[str], word: str) -> str:
    return parts[0] if len(parts) == 1 else f"({f' {word} '.join(parts)})"


def filters_of(incident: Alert) -> dict[str, str]:
    """For zeek-cut, Kibana and Splunk."""
    is_proxied = not incident.is_of_lookups and is_relayed(
        incident.label, incident.dst or "::", incident.name
    )
    log = (
        "dns"
        if incident.is_of_lookups
        else "http"
        if is_proxied or incident.behaviour == "web_scan"
        else "conn"
    )
    servers = list(dict.fromkeys(peer.dst for peer in incident.peers))
    servers = servers if incident.dst and len(servers) <= _MOST_PEERS else []
    ports = {peer.dst_port for peer in incident.peers}
    port = incident.dst_port if len(ports) == 1 else None
    is_domain = (is_proxied or log == "dns") and incident.behaviour != "generated_names"
    is_domain &= len({peer.name for peer in incident.peers}) == 1
    domain = incident.name if is_domain and _PLAIN_NAME.fullmatch(incident.name or "") else None
    is_failing = incident.behaviour == "generated_names"
    network = incident.host if "/" in incident.host else None
    start, end = int(incident.first_ts), int(incident.last_ts) + 1

    def terms(source: str, server: str, at_port: str, word: str, under: str, failed: str) -> list[str]:
        return [
            *([source.format(incident.src)] if incident.src else []),
            *([_either([server.format(one) for one in servers], word)] if servers else []),
            *([] if port is None else [at_port.format(port)]),
            *([under.format(domain)] if domain else []),
            *([failed] if is_failing else []),
        ]

    awk = terms('$3 == "{}"', '$4 == "{}"', "$5 == {}", "||", 'index($6, "{}")', '$8 == "NXDOMAIN"')
    kibana = terms(
        'source.ip: "{}"',
        'destination.ip: "{}"',
        "destination.port: {}",
        "or",
        "url.domain: {}*" if is_proxied else "dns.question.name: *{}",
        "dns.response_code: NXDOMAIN",
    )
    splunk = terms(
        'id.orig_h="{}"',
        'id.resp_h="{}"',
        "id.resp_p={}",
        "OR",
        '"{}"' if is_proxied else 'query="*{}"',
        'rcode_name="NXDOMAIN"',
    )
    if network:
        prefix = re.sub(r"(0\.0|:)/.*", "", network)
        awk.append(f'index($4, "{prefix}") == 1')
        kibana.append(f'destination.ip: "{network}"')
        splunk.append(f'id.resp_h="{network}"')
    times = (datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for time in (start, end))
    awk.append(f"$1 >= {start} && $1 <= {end}")
    return {
        "zeek-cut": f"zcat -f {log}.*log* | zeek-cut {_COLUMNS[log]} | awk -F '\\t' '{' && '.join(awk)}'",
        "Kibana": " and ".join([*kibana, '@timestamp >= "{}" and @timestamp <= "{}"'.format(*times)]),
        "Splunk": " ".join([f"sourcetype=*{log}*", f"earliest={start} latest={end}", *splunk]),
    }
