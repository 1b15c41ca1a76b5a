"""Large logs for the benchmarks: real flows copied onto many hosts, a scan, and a spoofed flood."""

import gzip
import itertools
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidplug.sinks.files.conn_log import ConnLog
from nidplug.sources.logs.read import find_logs, read_logs
from nidplug.sources.reading import Reading

COLUMNS = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service", "duration"),
    *("orig_bytes", "resp_bytes", "conn_state", "local_orig", "local_resp", "missed_bytes", "history"),
    *("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
)
FLOWS, _PART = 1_000_000, 100_000


def real_flows(inputs):
    tables = []
    for flows in (flows for log in find_logs(inputs) for flows in read_logs([log], Reading(details=True))):
        table = flows.table.drop_columns("ts").append_column("ts", pa.array(flows.records["ts"].copy()))
        tables.append(table.select([name for name in COLUMNS if name in table.column_names]))
    return pa.concat_tables(tables, promote_options="default").select(COLUMNS).combine_chunks()


def _with(table, **columns):
    for name, column in columns.items():
        table = table.set_column(COLUMNS.index(name), name, column)
    return table


def copies(real):
    """Each copy has hosts of its own, by its second octet or group."""
    for copy in itertools.count():
        hosts = {}
        for name in ("id.orig_h", "id.resp_h"):
            moved = pc.replace_substring_regex(real[name], r"^(\d+)\.\d+\.", rf"\1.{copy % 256}.")
            hosts[name] = pc.replace_substring_regex(moved, r"^([0-9a-f]+):[0-9a-f]+:", rf"\1:{copy:x}:")
        uids = pc.binary_join_element_wise(real["uid"], f"{copy:x}", "")
        yield _with(real, uid=uids, ts=pc.add(real["ts"], copy * 86400.0 * 3), **hosts)


def attack(real, spoofed):
    """One unanswered SYN of the real flows, at 50,000 a second: from ever new sources, or to ever new ports."""
    syn, rng = (
        real.filter(pc.equal(real["history"], "S")).take(np.zeros(_PART, int)),
        np.random.default_rng(0),
    )
    for part in itertools.count():
        number = np.arange(_PART) + part * _PART
        changes = {"ts": pa.array(1.7e9 + number / 50_000), "uid": pa.array(number).cast("string")}
        address = 11 << 24 | number * 2654435761 % (1 << 24) if spoofed else 10 << 24 | number // 1000
        octets = [pa.array(address >> shift & 255).cast("string") for shift in (24, 16, 8, 0)]
        changes["id.orig_h" if spoofed else "id.resp_h"] = pc.binary_join_element_wise(*octets, ".")
        changes["id.orig_p" if spoofed else "id.resp_p"] = pa.array(
            rng.integers(1024, 65536, _PART) if spoofed else number % 1000 + 1, "double"
        )
        yield _with(syn, **changes)


def first(tables, flows):
    for table in tables:
        yield table[:flows]
        if (flows := flows - len(table)) <= 0:
            return


def mixed(real, flows=FLOWS):
    return first(copies(real), flows)


def write_tsv(path, tables):
    with path.open("wb") as file:
        log = ConnLog(file)
        for table in tables:
            log.write(table)
    return path


def write_gzip(path):
    with path.open("rb") as plain, gzip.open(packed := path.with_suffix(".log.gz"), "wb", 6) as file:
        shutil.copyfileobj(plain, file)
    return packed


def _frame(table):
    frame = table.to_pandas()
    whole = [name for name in COLUMNS if name.endswith(("_p", "bytes", "pkts"))]
    return frame.astype(dict.fromkeys(whole, "Int64"))


def write_json(path, tables):
    with path.open("w") as file:
        for table in tables:
            text = pa.array(
                [_frame(table).to_json(orient="records", lines=True, double_precision=6)], pa.large_string()
            )
            file.write(pc.replace_substring_regex(text, r',"[a-z_]+":null', "")[0].as_py())
    return path


def write_eve(path, tables):
    """The same flows in the form that Suricata gives them."""
    flags = {
        "S0": ("02", "00"),
        "REJ": ("02", "14"),
        "SF": ("1b", "1b"),
        "RSTO": ("1e", "1a"),
        "RSTR": ("1a", "1e"),
    }
    with path.open("w") as file:
        for table in tables:
            frame = _frame(table).rename(columns=lambda name: name.removeprefix("id."))
            frame = frame.fillna(
                dict.fromkeys(("duration", "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"), 0)
            )
            for name, seconds in (("start", frame["ts"]), ("end", frame["ts"] + frame["duration"])):
                frame[name] = np.datetime_as_string(pd.to_datetime(seconds, unit="s").to_numpy(), "us")
            frame["written"] = frame["end"].iloc[0]
            for number, f in enumerate(frame.fillna({"service": "failed"}).itertuples()):
                client, server = flags.get(f.conn_state, ("1a", "1a"))
                tcp = f',"tcp":{{"tcp_flags":"1b","tcp_flags_ts":"{client}","tcp_flags_tc":"{server}",'
                tcp += '"syn":true,"state":"closed"}'
                ports = (
                    f'"icmp_type":{f.orig_p},"icmp_code":0'
                    if f.proto == "icmp"
                    else f'"src_port":{f.orig_p},"dest_port":{f.resp_p}'
                )
                file.write(
                    f'{{"timestamp":"{f.written}+0000","flow_id":{10**15 + number},"event_type":"flow",'
                    f'"src_ip":"{f.orig_h}","dest_ip":"{f.resp_h}",{ports},"proto":"{f.proto.upper()}",'
                    f'"app_proto":"{f.service}","flow":{{"pkts_toserver":{f.orig_pkts},"pkts_toclient":{f.resp_pkts},'
                    f'"bytes_toserver":{f.orig_ip_bytes + 14 * f.orig_pkts},'
                    f'"bytes_toclient":{f.resp_ip_bytes + 14 * f.resp_pkts},"start":"{f.start}+0000",'
                    f'"end":"{f.end}+0000","age":0,"state":"closed","reason":"timeout","alerted":false}}'
                    f"{tcp * (f.proto == 'tcp')}}}\n"
                )
    return path


_DESKTOPS = {
    "ubuntu-desktop": "192.168.1.109",
    "office-wednesday": "192.168.1.104",
    "office-saturday": "192.168.1.104",
    "beacon-numinon": "192.168.2.115",
}


def read_tsv(path):
    """Its header's lines, and its rows as text."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", errors="replace") as file:
        head = list(itertools.takewhile(lambda line: line[0] == "#", file))
    names = next(line for line in head if line.startswith("#fields")).split()[1:]
    rows = pd.read_csv(
        path, sep="\t", names=names, dtype=str, keep_default_na=False, quoting=3, skiprows=len(head)
    )
    return head, rows


def _day_of(path, host):
    head, rows = read_tsv(path)
    return head, rows[rows["id.orig_h"] == host]


def write_desktops(folder, sites, hosts):
    """A day of real desktops with their dns, ssl and http logs, each copy at its own time of day. Returns the rows."""
    folder.mkdir()
    shifts, total = np.random.default_rng(0).uniform(0, 86400, hosts), 0
    for log in ("conn", "dns", "ssl", "http"):
        heads, days = zip(
            *(_day_of(sites / name / f"{log}.log.gz", host) for name, host in _DESKTOPS.items()), strict=True
        )
        columns = days[0].columns
        days = [day.reindex(columns=columns, fill_value="-").astype({"ts": float}) for day in days]
        made = pd.concat(
            days[number % len(days)].assign(
                ts=lambda day, shift=shift: 1_767_225_600 + (day["ts"] + shift) % 86400,
                uid=lambda day, number=number: day["uid"].str[:-3] + f"{number:03x}",
                **{"id.orig_h": f"10.2.{number // 250}.{number % 250 + 1}"},
            )
            for number, shift in enumerate(shifts)
        )
        ends = made["ts"] + (pd.to_numeric(made["duration"], "coerce").fillna(0) if log == "conn" else 0)
        with (folder / f"{log}.log").open("w") as file:
            file.writelines(heads[0])
            made.iloc[np.argsort(ends)].to_csv(
                file, sep="\t", header=False, index=False, quoting=3, float_format="%.6f"
            )
        total += len(made)
    return total
