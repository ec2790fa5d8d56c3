"""read_exports.py READER PATH...: a line of JSON with what the reader finds in each export."""

import json
import sys
from importlib import import_module  # spares mypy a minute of reading the readers
from typing import Any

SUMS = ["calls", "time_ns", "bytes_sent", "bytes_received"]


def by_name(frame: Any) -> dict[str, Any]:
    sums = frame.groupby("name")[SUMS].sum()
    return {name: [round(row[column]) for column in SUMS] for name, row in sums.to_dict("index").items()}


def tree(path: str, is_tau: bool) -> dict[str, Any]:
    hatchet = import_module("hatchet")
    read = (hatchet.GraphFrame.from_tau if is_tau else hatchet.GraphFrame.from_caliper)(path)
    frame = read.dataframe.reset_index()
    if is_tau:
        frame = frame.assign(
            calls=frame["Calls"], time_ns=frame["time"] * 1e3, bytes_sent=0, bytes_received=0
        )
        frame["name"] = frame["name"].str.removesuffix("()")
    else:
        frame = frame.assign(calls=frame["count"], time_ns=frame["time"] * 1e9)
    (root,) = read.graph.roots
    whole = frame[frame["node"] == root]["time (inc)"].sum()
    return {
        "names": by_name(frame),
        "paths": [[step.frame["name"] for step in node.path()[1:]] for node in read.graph.traverse()],
        "parts_over_whole": frame["time"].sum() / whole,
    }


def table(path: str) -> dict[str, Any]:
    duckdb, pandas, polars = map(import_module, ["duckdb", "pandas", "polars"])
    frame = pandas.read_parquet(path)
    totals = [len(frame), *(int(frame[column].sum()) for column in SUMS)]
    events = polars.read_parquet(path)
    assert totals == [events.height, *(events[column].sum() for column in SUMS)]

    def rows(query: str) -> list[Any]:
        return list(duckdb.read_parquet(path).query("events", query).fetchall())

    assert [tuple(totals)] == rows(
        f"select count(*), {', '.join(f'sum({column})' for column in SUMS)} from events"
    )
    return {
        "names": by_name(frame[frame["kind"].isin(["call", "region", "io"])]),
        "pairs": rows(
            "select rank, peer, count(*), sum(bytes_sent) from events where kind = 'message' group by all order by all"
        ),
        "waits": dict(rows("select wait, sum(time_ns) from events where kind = 'wait' group by all")),
        "stacks": dict(rows("select stack, sum(time_ns) from events where kind = 'sample' group by all")),
        "kinds": dict(rows("select kind, count(*) from events group by all")),
        "open": rows("select rank, name from events where kind = 'open_call' order by all"),
        "ranks": [
            rank for (rank,) in rows("select distinct rank from events where kind = 'call' order by 1")
        ],
        "latest_start_ns": int(frame["start_ns"].max()),
        "earliest_end_ns": int(frame["end_ns"].min()),
    }


reader, *paths = sys.argv[1:]
for path in paths:
    print(json.dumps(table(path) if reader == "parquet" else tree(path, reader == "tau")))
