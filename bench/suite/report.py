"""Turns figures into the tables and the chart of docs/performance.md."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape

from .results import Figures
from .servers import ROOT


def seconds(value: float) -> str:
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


def rate(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}/s"


def count(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}"


def size(value: float) -> str:
    return f"{value / 2**30:.2f} GiB"


def share(value: float) -> str:
    return f"{value:.3f}"


@dataclass(frozen=True)
class Target:
    work: str
    ours: str
    peer: str
    theirs: str
    show: Callable[[float], str]
    # For a rate or a share, the least that ours may be of theirs. For any other figure, the most.
    bound: float

    def ratio(self, figures: Figures) -> float:
        return figures[self.ours] / figures[self.theirs]

    @property
    def more_is_better(self) -> bool:
        return self.show in (rate, share)

    def is_met(self, figures: Figures) -> bool:
        ratio = self.ratio(figures)
        return ratio >= self.bound if self.more_is_better else ratio <= self.bound


def targets() -> Iterator[Target]:
    pg, order = "PostgreSQL", "One order under 22 views"
    yield Target(f"{order}, CPU", "freshet.order_cpu", pg, "postgres.order_cpu", seconds, 1.5)
    yield Target(f"{order}, p99", "freshet.order_p99", "its p50", "freshet.order_p50", seconds, 5)
    yield Target(
        f"{order} at scale 1, CPU", "large.order_cpu", "scale 0.1", "small.order_cpu", seconds, 1.3
    )
    for kind in ("insert", "update", "delete"):
        work = f"Rows in batches of {kind}s under 22 views"
        yield Target(work, f"freshet.{kind}", "REFRESH", f"refresh.{kind}", rate, 25)
        if kind == "insert":
            yield Target(work, "freshet.insert", pg, "postgres.insert", rate, 0.4)
    for query in ("q1", "q3"):
        work = f"Rows in batches of inserts under {query.upper()}"
        yield Target(work, f"{query}.freshet", pg, "alone.postgres", rate, 3)
        yield Target(work, f"{query}.freshet", "Pathway", f"{query}.pathway", rate, 10)
    for query in ("Q1", "Q3"):
        for rows in (1, 1_000, 100_000):
            work, step = f"The engine alone, {query}, {rows:,} a step", f"{query}.{rows}"
            yield Target(work, f"freshet.{step}", "dbsp", f"dbsp.{step}", seconds, 1)
        for work, rows in (("backfill", 0), ("100,000 a step", 100_000)):
            two, one = f"two workers.{query}.{rows}", f"freshet.{query}.{rows}"
            yield Target(f"Two workers, {query}, {work}", two, "one worker", one, seconds, 0.67)
    for name, work, least in (
        ("tpcb_1", "TPC-B under a view, 1 client", 1.1),
        ("tpcb_8", "TPC-B under a view, 8 clients", 1.5),
        ("tpcb_8_prepared", "TPC-B under a view, 8 clients, prepared", 1.3),
        ("hot_row", "TPC-B under a view, 32 pipelined clients on one row", 5),
        ("read_prepared", "Point reads of a view, prepared", 1.15),
        ("read_simple", "Point reads of a view, simple", 1.3),
    ):
        yield Target(work, f"{name}.freshet", pg, f"{name}.postgres", rate, least)
    for name, work, most in (
        ("read_simple", "A point read, simple", 0.27),
        ("read_prepared", "A point read, prepared", 0.38),
        ("tpcb_simple", "TPC-B, simple", 0.35),
        ("tpcb_prepared", "TPC-B, prepared", 0.52),
        ("update", "An update by key", 0.44),
        ("update_views", "An update by key under two views", 0.81),
    ):
        ours = f"instructions.{name}.freshet"
        theirs = f"instructions.{name.removesuffix('_views')}.postgres"
        yield Target(f"{work}, instructions", ours, pg, theirs, count, most)
    yield Target("Creating the 22 views", "freshet.create", pg, "refresh.create", seconds, 1)
    yield Target("A commit beside 1,000 views", "idle.thousand", "none", "idle.none", seconds, 1.1)
    yield Target(
        "Memory at scale 1 with 22 views", "large.memory", "raw data", "large.raw", size, 3
    )
    work = "At scale 1 with a limit of 512 MiB"
    yield Target(f"{work}, orders", "limited.orders", "no limit", "large.orders", rate, 0.33)
    yield Target(f"{work}, peak memory", "limited.peak", "the goal", "limited.goal", size, 1)
    work = "From a start to reading a view, at scale 1"
    yield Target(work, "large.restart", "scale 0.1", "small.restart", seconds, 2)
    work = "Transactions that a PostgreSQL source applies"
    yield Target(work, "replica.applied", "pgbench makes", "replica.made", rate, 1)
    work = "From saving a file to reading it in a view, the slowest of 50"
    yield Target(work, "file.slowest", "the goal", "file.goal", seconds, 1)
    work = "HNSW searches at equal recall"
    yield Target(work, "hnsw.freshet", "pgvector", "hnsw.pgvector", rate, 1)
    for name, when in (("recall", "by default"), ("recall_after", "after deleting a third")):
        yield Target(f"HNSW recall@10, {when}", f"hnsw.{name}", "the goal", "hnsw.goal", share, 1)
    work = "State of the fullest of three nodes"
    yield Target(work, "nodes3.state", "one node", "nodes1.state", size, 0.45)
    work = "Creating the 22 views on two nodes of one worker"
    yield Target(work, "nodes2.create", "one node", "nodes1.create", seconds, 0.77)


def measured(figures: Figures) -> list[Target]:
    return [target for target in targets() if {target.ours, target.theirs} <= set(figures)]


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(figures: Figures) -> str:
    ratios = [
        [
            target.work,
            target.show(figures[target.ours]),
            f"{target.peer}: {target.show(figures[target.theirs])}",
            f"{target.ratio(figures):.2f}×",
            f"{'≥' if target.more_is_better else '≤'} {target.bound:.3g}×"
            + ("" if target.is_met(figures) else ", **missed**"),
        ]
        for target in measured(figures)
    ]
    names = {
        "freshet": "Freshet, 22 views",
        "postgres": "PostgreSQL, no view",
        "refresh": "PostgreSQL, REFRESH of 22",
        "duckdb": "DuckDB, recomputing 22",
        "pg_ivm": "pg_ivm, those that it accepts",
    }
    systems = [
        [label, seconds(figures[f"{name}.order_p50"])]
        + [rate(figures[f"{name}.{kind}"]) for kind in ("insert", "update", "delete")]
        for name, label in names.items()
        if f"{name}.order_p50" in figures
    ]
    engines = [
        [f"{query}, {rows:,}"]
        + [
            seconds(figures[f"{name}.{query}.{rows}"])
            for name in ("freshet", "dbsp", "differential")
        ]
        for query in ("Q1", "Q3")
        for rows in (1, 1_000, 100_000)
        if f"dbsp.{query}.{rows}" in figures
    ]
    nexmark = [
        [f"q{number}", rate(ours), rate(theirs), f"{ours / theirs:.1f}×"]
        for number in range(9)
        if (ours := figures.get(f"nexmark.{number}.freshet"))
        and (theirs := figures.get(f"nexmark.{number}.pathway"))
    ]
    builds = [seconds(it) for name, it in figures.items() if name.startswith("hnsw.build")]
    costs = [
        [work, str(nodes)]
        + [seconds(figures[f"{name}.{cost}"]) for cost in ("seconds", "first_cpu", "others_cpu")]
        + [f"{figures[f'{name}.bytes']:,.0f} B"]
        for kind, work in (("backfill", "Backfill"), ("batch", "Batches"), ("order", "One order"))
        for nodes in (1, 2, 3)
        if (name := f"nodes{nodes}.{kind}") + ".bytes" in figures
    ]
    parts = (
        table(["Work", "Freshet", "Against", "Ratio", "Target"], ratios),
        table(["TPC-H", "One order, p50", "Inserts", "Updates", "Deletes"], systems),
        table(["Query, rows a step", "Freshet", "dbsp", "differential-dataflow"], engines),
        table(["Nexmark, events", "Freshet", "Pathway", "Ratio"], nexmark),
        table(["HNSW", "Freshet", "pgvector"], [["Building it", *builds]] if builds else []),
        table(["For each row", "Nodes", "Time", "Node 0's CPU", "Others' CPU", "Sent"], costs),
    )
    return "\n".join(part for part in parts if part)


def chart(figures: Figures) -> str:
    """How many times as fast as each peer Freshet is, on a logarithmic scale."""
    peers = ("PostgreSQL", "REFRESH", "Pathway", "dbsp", "pgvector")
    shown = [
        target for target in measured(figures) if target.peer in peers and target.show != count
    ]
    middle, decade, line = 520, 150, 22
    height = line * (len(shown) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="{height}"'
        ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{middle}" y="16" text-anchor="middle">slower ← Freshet → faster</text>',
    ]
    for at, target in enumerate(shown):
        speed = target.ratio(figures) ** (1 if target.more_is_better else -1)
        end, top = middle + decade * math.log10(speed), line * (at + 1) + 6
        parts += [
            f'<text x="8" y="{top + 12}">{escape(target.work)}, against {target.peer}</text>',
            f'<rect x="{min(middle, end):.0f}" y="{top}" width="{abs(end - middle):.0f}"'
            f' height="16" fill="{"#1f77b4" if speed >= 1 else "#d9822b"}"/>',
            f'<text x="{max(middle, end) + 6:.0f}" y="{top + 12}">{speed:.3g}×</text>',
        ]
    parts.append(f'<path d="M{middle} {line}V{height - 8}" stroke="#444"/></svg>\n')
    return "\n".join(parts)


def publish(figures: Figures) -> None:
    page = ROOT / "docs/performance.md"
    between = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"\n{tables(figures)}\n", page.read_text()))
    page.with_suffix(".svg").write_text(chart(figures))
