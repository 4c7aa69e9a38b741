"""Runs sections of the benchmark. A run of them all rewrites the figures in the docs."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

from . import cluster, engines, instructions, nexmark, report, small, soak, sources, tpch, vectors
from .results import Figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    sections: dict[str, Callable[[], Figures]] = {
        "views": lambda: tpch.all_views(arguments.cache, arguments.pg_ivm),
        "scale": lambda: tpch.at_scale(arguments.cache),
        "one-view": lambda: tpch.one_view(arguments.cache),
        "engines": lambda: engines.measure(arguments.cache),
        "instructions": instructions.measure,
        "pgbench": small.under_pgbench,
        "idle-views": small.idle_views,
        "sources": sources.measure,
        "nexmark": nexmark.measure,
        "vectors": vectors.measure,
        "cluster": lambda: cluster.measure(arguments.cache),
    }
    usual = list(sections)
    sections["soak"] = soak.measure
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(sections)}; default: all but soak"
    )
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--pg-ivm",
        metavar="DSN",
        help="a PostgreSQL with pg_ivm, in which the schema freshet_bench is dropped and made anew",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    figures: Figures = {}
    for name in arguments.sections or usual:
        measured = sections[name]()
        print(name, json.dumps(measured), file=sys.stderr, flush=True)
        figures |= measured
    print(report.tables(figures))
    if not arguments.sections:
        report.publish(figures)


main()
