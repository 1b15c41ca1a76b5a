"""Zeek's and Suricata's records as shippers, SIEMs and spreadsheets hand them back."""

import csv
import io
import json
from datetime import UTC, datetime


def given(item):
    return {key: value for key, value in item.items() if value is not None}


def ndjson(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def sheet(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list({key: 0 for item in rows for key in item}), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def dated(seconds, form="%Y-%m-%dT%H:%M:%S.%fZ"):
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def nested(flat):
    found = {}
    for path, value in given(flat).items():
        *parents, key = path.split(".")
        place = found
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = value
    return found


def flattened(record, prefix=""):
    found = {}
    for key, value in record.items():
        found |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def renamed(item, names):
    """`names` is pairs of old=new."""
    names = dict(pair.split("=") for pair in names.split())
    return {names.get(key, key): value for key, value in item.items()}


_ENDS = "id.orig_h=source.ip id.orig_p=source.port id.resp_h=destination.ip id.resp_p=destination.port "
_ENDS += "ts=@timestamp proto=network.transport service=network.protocol duration=event.duration "
_PACKETS = "orig_pkts=source.packets resp_pkts=destination.packets "


def _in_nanoseconds(item):
    return item | {"ts": dated(item["ts"]), "duration": item["duration"] and round(item["duration"] * 1e9)}


def filebeat(item):
    item = {
        key: value for key, value in _in_nanoseconds(item).items() if key not in ("orig_bytes", "resp_bytes")
    }
    names = "uid=zeek.session_id conn_state=zeek.connection.state history=zeek.connection.history "
    names += "orig_ip_bytes=source.bytes resp_ip_bytes=destination.bytes"
    return renamed(item, _ENDS + _PACKETS + names) | {"event.dataset": "zeek.connection", "host.name": "a"}


def corelight_ecs(item):
    names = "uid=event.id conn_state=network.connection.state history=network.connection.history "
    names += "orig_bytes=source.bytes resp_bytes=destination.bytes "
    names += "orig_ip_bytes=source.ip_bytes resp_ip_bytes=destination.ip_bytes"
    return renamed(_in_nanoseconds(item), _ENDS + _PACKETS + names)


def security_onion(item):
    names = "uid=log.id.uid conn_state=connection.state history=connection.history orig_bytes=client.bytes "
    names += "resp_bytes=server.bytes orig_pkts=client.packets resp_pkts=server.packets "
    names += "orig_ip_bytes=client.ip_bytes resp_ip_bytes=server.ip_bytes"
    return renamed(item | {"ts": dated(item["ts"])}, _ENDS + names) | {"event.dataset": "zeek.conn"}


def malcolm(item):
    own = {f"zeek.conn.{key}": value for key, value in item.items() if key[:3] != "id." and key != "ts"}
    return filebeat(item) | own | {"event.duration": 7, "event.dataset": "conn"}


def filebeat_side(item, log):
    names = "uid=zeek.session_id query=dns.question.name server_name=zeek.ssl.server.name host=url.domain "
    names += "uri=url.original method=http.request.method status_code=http.response.status_code "
    names += "user_agent=user_agent.original"
    item = renamed(item | {"ts": dated(item["ts"])}, _ENDS + names)
    own = {key if "." in key or "@" in key else f"zeek.{log}.{key}": value for key, value in item.items()}
    return own | {"event.dataset": f"zeek.{log}"}


def filebeat_eve(record):
    names = "timestamp=@timestamp src_ip=source.ip src_port=source.port dest_ip=destination.ip "
    names += "dest_port=destination.port proto=network.transport flow.start=event.start flow.end=event.end "
    names += "flow.pkts_toserver=source.packets flow.pkts_toclient=destination.packets "
    names += "flow.bytes_toserver=source.bytes flow.bytes_toclient=destination.bytes"
    moved = [pair.split("=")[1] for pair in names.split()]
    flat = renamed(flattened(record), names)
    return {key if key in moved else f"suricata.eve.{key}": value for key, value in flat.items()}


def _hit(record):
    return {"_index": "zeek", "_id": "x", "_source": record, "sort": [1]}


def _splunk_csv(records):
    extra = {"_time": "2023-11-14T22:13:20.000+0000", "host": "indexer", "tag": "network\ncommunicate"}
    return sheet([{"_raw": json.dumps(record)} | extra for record in records])


WRAPPERS = {
    "Elasticsearch hits": lambda records: ndjson(map(_hit, records)),
    "a search's answer": lambda records: ndjson([{"took": 1, "hits": {"hits": list(map(_hit, records))}}]),
    "Security Onion": lambda records: ndjson(
        {"message": json.dumps(record), "event": {"duration": 9}, "source": {"ip": "::1"}}
        for record in records
    ),
    "event.original in a hit": lambda records: ndjson(
        _hit({"event": {"original": json.dumps(record)}}) for record in records
    ),
    "Splunk's JSON": lambda records: ndjson(
        {"preview": False, "result": {"_raw": json.dumps(record), "host": "indexer"}} for record in records
    ),
    "Splunk's CSV": _splunk_csv,
    "Splunk's collector": lambda records: ndjson({"time": 5, "event": record} for record in records),
    "Wazuh": lambda records: ndjson(
        {"timestamp": "2020-01-01T00:00:00", "data": record} for record in records
    ),
    "syslog": lambda records: "".join(
        f"Nov 14 22:13:20 tap zeek[7]: {json.dumps(each)}\n" for each in records
    ),
    "syslog in Docker's log": lambda records: ndjson(
        {"log": f'<14>1 - tap zeek - - [a b="c"] {json.dumps(record)}\n'} for record in records
    ),
}
