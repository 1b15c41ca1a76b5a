"""The figures of docs/names.md: python -m tests.benchmarks.names DATA"""

import gzip
import json
import sys
import time
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np

from nidplug.base.addresses import IPV4_PREFIX
from nidplug.base.padded import padded
from nidplug.flows import NAME_BYTES
from nidplug.names import table

RUN = 10
STANDINGS = {"local": table.LOCAL, "unknown": table.UNKNOWN, "known": table.KNOWN, "popular": table.POPULAR}


def lines_of(path):
    return gzip.decompress(path.read_bytes()).decode(errors="replace").splitlines()


def lookups(data):
    """Each query's name and rcode, in the sites where no attack is known."""
    for site, truth in tomllib.loads((data / "sites/truth.toml").read_text()).items():
        for path in () if "attack" in truth else sorted((data / "sites" / site).rglob("dns.log.gz")):
            fields = []
            for line in lines_of(path):
                if line.startswith("#fields"):
                    fields = line.split("\t")[1:]
                elif not line.startswith("#"):
                    row = (
                        json.loads(line)
                        if line[0] == "{"
                        else dict(zip(fields, line.split("\t"), strict=True))
                    )
                    if row.get("query", "-") not in ("-", "(empty)"):
                        yield row["query"].lower()[-NAME_BYTES:], str(row.get("rcode"))


def show(title, found):
    means = np.random.default_rng(0).choice(found, (2000, RUN)).mean(axis=1)
    shares = (np.mean(found > 0.5), np.mean(means > 0.5), np.mean(means > 0.7))
    print(f"| {title} | {len(found):,} | {found.mean():.2f} |", " | ".join(f"{s:.1%}" for s in shares), "|")
    return shares


def quickest(work, count):
    def seconds():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(7)) / count


def main(data):
    names = table.Names()

    def judged(texts):
        rows = padded(texts, NAME_BYTES)
        described = names.describe(rows)
        return described, names.generated(rows, described)

    learned = {line.split(",")[0] for line in lines_of(data / "names/generated-and-ordinary.csv.gz")}
    families, seen = defaultdict(set), 0
    for family, name in (line.lower().split(",") for line in lines_of(data / "names/families.csv.gz")[1:]):
        if name.partition(".")[0] in learned:
            seen += 1
        else:
            families[family].add(name)
    print(f"{seen} names are left out, since the training file has their labels")
    print("| Names | Count | Mean | One over 0.5 | Mean of ten over 0.5 | Over 0.7 |")
    shares = [show(family, judged(sorted(texts))[1]) for family, texts in families.items()]
    print(
        f"| mean of {len(shares)} families | | |",
        " | ".join(f"{s:.1%}" for s in np.mean(shares, axis=0)),
        "|",
    )

    queries, codes = zip(*lookups(data), strict=True)
    described, found = judged(queries)
    is_outside = (described["standing"] >= table.UNKNOWN) & (described["label_end"] > 0)
    is_unknown = is_outside & (described["standing"] == table.UNKNOWN)
    for title, kept in {
        "ordinary domains": is_outside & ~described["is_shared"],
        "on no list": is_unknown & ~described["is_shared"],
        "on no list, under a shared suffix": is_unknown & described["is_shared"],
        "on no list, and failed": is_unknown & (np.array(codes) == "3"),
    }.items():
        show(title, found[kept][np.unique(described["domain"][kept], return_index=True)[1]])
    print(
        f"{len(queries):,} lookups:",
        *(f"{np.mean(described['standing'] == s):.1%} {t}" for t, s in STANDINGS.items()),
    )

    rows = padded(sorted(set(queries)), NAME_BYTES)
    described, addresses = names.describe(rows), np.zeros((100_000, 2), np.uint64)
    addresses[:, 1] = np.random.default_rng(0).integers(0, 1 << 32, len(addresses)) + IPV4_PREFIX
    print(f"loading: {quickest(lambda: (table._installed.cache_clear(), table.Names()), 1) * 1e3:.1f} ms")
    for title, work, count in (
        ("describe", lambda: names.describe(rows), len(rows)),
        ("generated", lambda: names.generated(rows, described), len(rows)),
        ("ranges", lambda: names.ranges(addresses), len(addresses)),
    ):
        print(f"{title}: {quickest(work, count) * 1e9:.0f} ns")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
