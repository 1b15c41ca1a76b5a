"""The beacon score of RITA 5, and the levels that it rates high.

As a program it is the peer of `hunt`: ZAT reads a folder's logs, and pandas ranks their conversations and domains.
"""

import math
import sys

import numpy as np

BEACON_SCORE, LONG_SECONDS, SUBDOMAINS = 0.9, 8 * 3600, 800
DAY, BINS = 86_400, 24
_FEWEST_FLOWS, _FEWEST_BINS, _FEWEST_FOR_LEVELS, _ENOUGH_IN_A_ROW = 4, 6, 11, 12
_PRIVATE = r"^(?:10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|f[de])"


def regularity(values):
    """The mean of two scores: by Bowley's skew, and by the MAD over the median."""
    low, middle, high = np.percentile(values, [25, 50, 75])
    skew = (low + high - 2 * middle) / (high - low) if high - low >= 10 and low < middle < high else 0
    spread = np.median(np.abs(values - middle)) / middle if middle >= 1 else 1
    return (1 - abs(skew) + max(1 - spread, 0)) / 2


def evenness(counts):
    """By the hours' spread, or by how many of the busy hours lie on two levels, with one stray forgiven."""
    busy = counts[counts > 0]
    levels = np.sort(np.bincount(busy // math.ceil(0.05 * busy.max())))
    two_levels = levels[-2:].sum() / (len(busy) - 1) if len(busy) >= _FEWEST_FOR_LEVELS else 0
    return min(max(1 - counts.std() / counts.mean(), two_levels), 1)


def coverage(times, counts, span):
    """The share of the day from first to last, or the longest run of busy hours as a share of twelve."""
    if np.count_nonzero(counts) < _FEWEST_BINS:
        return 0
    run = np.diff(np.flatnonzero(np.r_[0, counts, counts, 0] == 0)).max() - 1
    return min(max(np.ptp(times) / span, run / _ENOUGH_IN_A_ROW), 1)


def beacon_score(times, sizes, start, end):
    gaps = np.diff(np.unique(np.floor(times)))
    if len(gaps) < _FEWEST_FLOWS - 1:
        return 0
    counts = np.histogram(times, BINS, (start, end))[0]
    return np.mean(
        [regularity(gaps), regularity(sizes), evenness(counts), coverage(times, counts, end - start)]
    )


def main(folder):
    import pandas as pd
    from zat.log_to_dataframe import LogToDataFrame

    def read(log, *columns):
        return (
            LogToDataFrame().create_dataframe(f"{folder}/{log}.log", usecols=["ts", *columns]).reset_index()
        )

    conn = read("conn", "uid", "id.orig_h", "id.resp_h", "duration", "orig_ip_bytes")
    named = [
        read(log, "uid", name).set_index("uid")[name]
        for log, name in (("ssl", "server_name"), ("http", "host"))
    ]
    names = pd.concat(named).dropna()
    conn = conn[conn["id.orig_h"].str.contains(_PRIVATE) & ~conn["id.resp_h"].str.contains(_PRIVATE)]
    conn["peer"] = conn["uid"].map(names[~names.index.duplicated()]).fillna(conn["id.resp_h"])
    times = (conn["ts"] - conn["ts"].min()).dt.total_seconds().to_numpy()
    sizes, groups, end = (
        conn["orig_ip_bytes"].to_numpy(float),
        conn.groupby(["id.orig_h", "peer"]),
        times.max(),
    )
    scores = {
        pair: beacon_score(times[rows], sizes[rows], 0, end)
        for pair, rows in groups.indices.items()
        if len(rows) >= _FEWEST_FLOWS
    }
    queries = read("dns", "query")["query"].dropna().drop_duplicates()
    domains = queries.str.extract(r"([^.]+\.[^.]+)$")[0].value_counts()
    print(pd.Series(scores).nlargest(30), groups["duration"].sum().nlargest(10), domains.head(10), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
