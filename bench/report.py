"""Writes the benchmarks' results into README.md and docs/performance/, with the README's chart and losses.csv.

It replaces what lies between a marker, such as <!-- machine -->, and the next <!-- end -->. The markers are the methods
of `Report`, with their arguments after a colon and between semicolons. For example, this shows some rows of the table
"sort", where * stands for any text. With no rows named, it would show all:

    <!-- table: sort; 2^27 ids, 256 bins*; 500 ids, * --><!-- end -->
"""

import argparse
import csv
import json
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MARKER = re.compile(r"(<!-- (?!end -->)([a-z ]+?)(?:: ([^\n]*?))? -->).*?(<!-- end -->)", re.DOTALL)
NOT_MEASURED = "Not measured."
MEMORY_BOUND = "memory-bound"  # a note that marks a row, and is no figure
PLAIN_PEERS = ("Global atomics", "Plain kernel")
LOSS = 0.995  # a speed-up below this is written as 0.99 or less
FAR_BEHIND = 1 / 1.05
OVER_LARGER = "Over a larger shape"  # the note of the top-k sweep

# The work, its table and row, and what its limit is.
HEADLINES = [
    ("Histogram of 2^28 i32 in 1,024 bins", "histogram", "i32, 1,024 bins", "a read"),
    ("Scan of 2^28 f32, with the same bits in every run", "scan", "1 GiB f32", "a copy"),
    ("The same by [a user's kernel of five lines](docs/tiles.md#staging)", "scan with a carry", "2^28", "a copy"),
    ("Stable order of 2^27 i32 ids in 256 bins", "sort", "2^27 ids, 256 bins", ""),
    ("Exact top 50 of 1,024 rows of 128,256 f32", "top-k", "50 of 1,024 x 128,256", "a read"),
    ("141-wide window sums of an 8192 x 8192 image", "window_rows", "f32, radius 70", "a copy"),
]

# The chart's labels, tables and rows.
BARS = [
    ("Histogram, u8, 256 bins", "histogram", "u8, 256 bins"),
    ("Histogram, i32, 1,024 bins", "histogram", "i32, 1,024 bins"),
    ("Histogram, i32, 65,536 bins", "histogram", "i32, 65,536 bins"),
    ("Histogram, f32, 256 bins", "histogram", "f32 in [0, 1), 256 bins"),
    ("Histogram, RGB", "histogram", "RGB, 3 x 256 bins"),
    ("Scan, u8", "scan", "1 GiB u8"),
    ("Scan, f32", "scan", "1 GiB f32"),
    ("Scan, f64", "scan", "1 GiB f64"),
]


@dataclass
class Row:
    """Times are in microseconds. The first of `ours` is the row's main time."""

    table: str
    name: str
    order: int = 0
    about: str = ""
    failure: str = ""
    limit: float = 0
    ours: dict[str, float] = field(default_factory=dict)
    peers: dict[str, float] = field(default_factory=dict)
    notes: dict[str, float] = field(default_factory=dict)

    @property
    def time(self) -> float:
        return next(iter(self.ours.values()))

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def percent(self) -> float:
        return 100 * self.limit / self.time

    @property
    def full_name(self) -> str:
        """The survey's rows are named only by a kind and a number."""
        return f"{self.name}, {self.about}" if self.table == "survey" else self.name

    def speed_up(self, who: str = "") -> float:
        """How many times as fast as the best peer. With no peer, infinity."""
        return min(self.peers.values(), default=float("inf")) / self.ours.get(who, self.time)


def number(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 99.95 or value == int(value) else f"{value:#.3g}"


def ratio(value: float) -> str:
    return f"**{value:.2f}**" if value < LOSS else f"{value:.2f}" if value < 10 else f"{value:,.0f}"


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = ["| " + " | ".join(cells) + " |" for cells in (header, *lines)]
    return "\n" + "\n".join([rows[0], "|---" * len(header) + "|", *rows[1:]]) + "\n"


def in_order(groups: Iterable[Iterable[str]]) -> list[str]:
    """Each name once, in the order in which they first come."""
    return list(dict.fromkeys(name for group in groups for name in group))


class Report:
    def __init__(self, results: Path) -> None:
        self.problems: list[str] = []
        self.devices: set[str] = set()
        self.toolkits: set[str] = set()
        self.shown: set[str] = set()
        merged: dict[tuple[str, str], Row] = {}
        for file in sorted(results.glob("*.jsonl")):
            for line in file.read_text().splitlines():
                self.merge(merged, line)
        self.failed = [row for row in merged.values() if row.failure]
        self.problems += [f"{row.table}: {row.name} FAILED: {row.failure}" for row in self.failed]
        if len(self.devices) != 1:
            sys.exit(f"{results} must hold the results of one card, and has those of {sorted(self.devices) or 'none'}.")
        self.tables: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(merged.values(), key=lambda row: row.order):
            if not row.failure and (row.ours or row.notes):
                self.tables[row.table].append(row)

    def merge(self, merged: dict[tuple[str, str], Row], line: str) -> None:
        """Several lines may be about one row: peers.py adds peers to the programs' rows."""
        read = json.loads(line)
        row = merged.setdefault((read["table"], read["row"]), Row(read["table"], read["row"]))
        for key in ("order", "about", "failure", "limit"):
            setattr(row, key, read.get(key) or getattr(row, key))
        row.ours |= read.get("ours", {})
        row.notes |= read.get("notes", {})
        for peer, time in read.get("peers", {}).items():
            row.peers[f"CUB {read['cub'] // 100_000}.{read['cub'] // 100 % 1000}" if peer == "CUB" else peer] = time
        if "device" in read:
            self.devices.add(read["device"].removeprefix("NVIDIA "))
        if "cuda" in read:
            self.toolkits.add(f"CUDA {read['cuda'] // 1000}.{read['cuda'] // 10 % 100}")

    def rows(self, table: str, *patterns: str) -> list[Row]:
        self.shown.add(table)
        found: list[Row] = []
        for pattern in patterns or ("*",):
            expression = re.compile(".*".join(map(re.escape, pattern.split("*"))))
            matching = [row for row in self.tables.get(table, []) if expression.fullmatch(row.name)]
            if not matching:
                self.problems.append(f'The results have no row "{pattern}" in the table "{table}".')
            found += [row for row in matching if row not in found]
        return found

    def comparisons(self) -> list[tuple[Row, str]]:
        """Each of kerf's times that has a peer, as its row and its name. The worst comes first."""
        pairs = [(row, who) for rows in self.tables.values() for row in rows if row.peers for who in row.ours]
        return sorted(pairs, key=lambda pair: pair[0].speed_up(pair[1]))

    def lost(self) -> list[tuple[Row, str]]:
        """The comparisons in which a peer is faster."""
        return [(row, who) for row, who in self.comparisons() if row.speed_up(who) < LOSS]

    # The markers

    def machine(self) -> str:
        return ", ".join([*self.devices, *sorted(self.toolkits)])

    def table(self, name: str, *patterns: str) -> str:
        rows = self.rows(name, *patterns)
        if not rows:
            return f"\n{NOT_MEASURED}\n"

        def own_time(row: Row, who: str) -> str:
            return f"**{number(row.ours[who])}**" if row.speed_up(who) < LOSS else number(row.ours[who])

        columns: dict[str, list[str]] = {"": [row.name for row in rows]}
        for who in in_order(row.ours for row in rows):
            columns[who] = [own_time(row, who) if who in row.ours else "" for row in rows]
        columns["Of the limit"] = [f"{row.percent:.0f}%" if row.limit and row.ours else "" for row in rows]
        for peer in in_order(row.peers for row in rows):
            columns[peer] = [number(row.peers[peer]) if peer in row.peers else "" for row in rows]
        columns["Speed-up"] = [ratio(row.speed_up()) if row.peers and row.ours else "" for row in rows]
        for note in in_order(row.notes for row in rows):
            columns[note] = [number(row.notes[note]) if note in row.notes else "" for row in rows]
        columns = {head: cells for head, cells in columns.items() if any(cells) and head != MEMORY_BOUND}
        return markdown(list(columns), zip(*columns.values(), strict=True))

    def block_scans(self) -> str:
        def is_off_grid(row: Row) -> bool:
            return re.search(r" (160|384|768) x (3|5|7|11)$", row.name) is not None

        def line(name: str, ratios: list[float]) -> list[str]:
            summary = (statistics.geometric_mean(ratios), min(ratios), max(ratios)) if ratios else (0, 0, 0)
            return [name, str(len(ratios)), *(ratio(value) if value else "" for value in summary)]

        lines = []
        for what in ("Throughput", "Latency"):
            rows = self.rows(f"block scan {what.lower()}")
            any_size = [row.time / row.notes["Any block size"] for row in rows if row.notes]
            lines += [
                line(f"{what}, against CUB", [row.speed_up() for row in rows]),
                line("The same off the grid", [row.speed_up() for row in rows if is_off_grid(row)]),
                line("Any block size, against a fixed one", any_size),
            ]
        return markdown(["Speed-up", "Shapes", "Geometric mean", "Worst", "Best"], lines)

    def survey(self) -> str:
        rows = self.rows("survey")
        kinds: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.name):
            kinds[row.name.split(" #")[0]].append(row)
        kinds["**All that memory should limit**"] = [row for row in rows if MEMORY_BOUND in row.notes]
        lines = []
        for kind, own in kinds.items():
            if percents := [row.percent for row in own]:
                behind = f"{sum(row.speed_up() < FAR_BEHIND for row in own)} of {sum(bool(row.peers) for row in own)}"
                median = statistics.median_high(percents)
                lines.append([kind, str(len(own)), f"{median:.0f}%", f"{min(percents):.0f}%", behind])
        return markdown(["Kind", "Workloads", "Median, of the limit", "Slowest", "Over 5% behind the peer"], lines)

    def sweep(self) -> str:
        """For each kind of scores in the top-k sweep, the shapes that take longer than a larger one."""
        kinds: dict[str, list[Row]] = defaultdict(list)
        for row in self.rows("top-k sweep"):
            kinds[row.name.split(", ")[0]].append(row)
        lines = []
        for kind, rows in kinds.items():
            slow = sum(row.notes[OVER_LARGER] > 1.1 for row in rows)
            worst = max(rows, key=lambda row: row.notes[OVER_LARGER])
            shape = worst.name.removeprefix(f"{kind}, ")
            longer = worst.notes[OVER_LARGER] - 1
            lines.append([kind, str(len(rows)), str(slow), f"{shape}: {longer:.0%} longer" if longer > 0 else ""])
        header = ["Scores", "Shapes", "Over 10% longer than a larger shape", "Worst"]
        return markdown(header, lines) if lines else f"\n{NOT_MEASURED}\n"

    def losses(self) -> str:
        """For each table, each of kerf's columns and each peer: the worst loss, and the range of the others."""
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for row, who in self.lost():
            heading = f"**{row.table}**{'' if who == 'kerf' else f' ({who})'}, against *{row.best_peer}*"
            groups[heading].append((row.full_name, f"{row.speed_up(who):.2f}"))
        lines = []
        for heading, ((name, share), *others) in sorted(groups.items()):
            line = f"- {heading}: {name} ({share})"
            if others:
                least, most = others[0][1], others[-1][1]
                line += f", and {len(others)} more ({least if least == most else f'{least} to {most}'})"
            lines.append(line)
        if self.failed:
            failed = "; ".join(f"{row.table}, {row.name}" for row in self.failed)
            lines.append(f"- **Failed, and so not compared**: {failed}")
        return "\n" + "".join(f"{line}.\n" for line in lines)

    def headlines(self) -> str:
        lines = []
        for work, table, name, limit in HEADLINES:
            for row in self.rows(table, name):
                ours = f"{number(row.time)} µs" + (f", {row.percent:.0f}% of the speed of {limit}" if limit else "")
                peers = [(peer, us / row.time) for peer, us in row.peers.items() if peer not in PLAIN_PEERS]
                lines.append([work, ours, "; ".join(f"{peer}: {times:.1f}x as long" for peer, times in peers)])
        scans = self.rows("block scan throughput") + self.rows("block scan latency")
        if scans:
            mean = statistics.geometric_mean(row.speed_up() for row in scans)
            peer = f"{scans[0].best_peer}'s best algorithm: {mean:.2f}x as long in the geometric mean"
            lines.append([f"Block scan, over {len(scans)} comparisons of throughput and latency", "", peer])
        return markdown(["Work", "kerf", "Peers"], lines)

    def summary(self) -> str:
        """The survey and the worst losses, in a few sentences."""
        drawn = self.rows("survey")
        bound = [row.percent for row in drawn if MEMORY_BOUND in row.notes]
        if not bound:
            return f"\n{NOT_MEASURED}\n"
        behind = sum(row.speed_up() < FAR_BEHIND for row in drawn)
        comparisons, lost = self.comparisons(), self.lost()
        worst: dict[str, str] = {}
        for row, who in lost:
            variant = "" if who == "kerf" else f" ({who[0].lower()}{who[1:]})"
            worst.setdefault(row.table, f"{row.speed_up(who):.2f} in *{row.table}*{variant}")
        return (
            f"\nOf {len(drawn)} random workloads, {sum(bool(row.peers) for row in drawn)} have CUB or a plain kernel as a"
            f" peer, and kerf is over 5% behind in {behind or 'none'}.\n"
            f"Where memory should be the limit, the median one reaches {statistics.median_high(bound):.0f}% of its speed.\n"
            f"Over all benchmarks, kerf loses {len(lost)} of {len(comparisons):,} comparisons. In the tables where it"
            f" does worst, its share of the peer's speed falls to:\n{'; '.join(list(worst.values())[:6])}.\n"
        )

    def fill(self, text: str) -> str:
        writers = (
            self.machine,
            self.table,
            self.block_scans,
            self.survey,
            self.sweep,
            self.losses,
            self.headlines,
            self.summary,
        )
        markers: dict[str, Callable[..., str]] = {each.__name__.replace("_", " "): each for each in writers}

        def replace(match: re.Match[str]) -> str:
            opening, kind, arguments, closing = match.groups()
            if kind not in markers:
                sys.exit(f"{opening} is no marker. The markers are: {', '.join(markers)}.")
            written = markers[kind](*(arguments.split("; ") if arguments else ()))
            # A table or a list must stand apart from the markers, or Markdown takes it for HTML.
            return f"{opening}\n{written}\n{closing}" if written.startswith("\n") else f"{opening}{written}{closing}"

        return MARKER.sub(replace, text)


def write_losses(lost: list[tuple[Row, str]], out: Path) -> None:
    with out.open("w", encoding="utf-8", newline="") as file:
        lines = csv.writer(file, lineterminator="\n")
        lines.writerow(["Table", "Row", "Column", "Peer", "Share of the peer's speed"])
        for row, who in sorted(lost, key=lambda pair: pair[0].table):
            lines.writerow([row.table, row.full_name, who, row.best_peer, f"{row.speed_up(who):.2f}"])


def draw_chart(bars: list[tuple[str, Row]], machine: str, out: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    ours = [row.percent for _, row in bars]
    cub = [max((100 * row.limit / us for who, us in row.peers.items() if "CUB" in who), default=0) for _, row in bars]
    for library, percents, colour, shift in (("kerf", ours, "#1f6feb", -0.19), ("CUB", cub, "#a8b1ba", 0.19)):
        drawn = axes.barh([place + shift for place in range(len(bars))], percents, 0.38, color=colour, label=library)
        axes.bar_label(drawn, fmt="%.0f", padding=3, fontsize=8)
    axes.set_yticks(range(len(bars)), [label for label, _ in bars])
    axes.invert_yaxis()
    axes.set_xlabel(f"Percent of memory speed: 1 GiB of input, {machine}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "kerf"}):  # the same results give the same file
        figure.savefig(out, metadata={"Date": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="the folder of .jsonl files")
    parser.add_argument("--partial", action="store_true", help="write the pages even if rows are missing or failed")
    arguments = parser.parse_args()
    report = Report(arguments.results)
    folder = ROOT / "docs" / "performance"
    pages = {page: report.fill(page.read_text("utf-8")) for page in (ROOT / "README.md", *sorted(folder.glob("*.md")))}
    bars = [(label, row) for label, table, name in BARS for row in report.rows(table, name)]
    for table in sorted(report.tables.keys() - report.shown):
        print(f'No page shows the table "{table}". Its losses are listed all the same.')
    for problem in dict.fromkeys(report.problems):
        print(problem, file=sys.stderr)
    if report.problems and not arguments.partial:
        sys.exit("Nothing was written. Measure those rows, or pass --partial to leave them out.")
    for page, text in pages.items():
        page.write_text(text, "utf-8")
    write_losses(report.lost(), folder / "losses.csv")
    draw_chart(bars, report.machine(), folder / "speed.svg")
    return int(bool(report.problems))


if __name__ == "__main__":
    sys.exit(main())
