"""Results as lines for the terminal, and as Markdown tables for the benchmark page."""

import re
from pathlib import Path

from megbench.results import Row, Table

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
_COLUMNS = (
    "Workload",
    "Ours",
    "Fastest peer",
    "Its time",
    "Speed-up",
    "Target",
    "Result",
    "Floor",
)
_LINE = "{:<42} {:>8} {:<20} {:>8} {:>8} {:>6} {:<9} {:>5}"
HEADING = _LINE.format(*_COLUMNS)


def _micro(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    micro = seconds * 1e6
    return f"{micro:.{2 if micro < 10 else 1 if micro < 1000 else 0}f}"


def _cells(row: Row) -> list[str]:
    return [
        row.workload,
        _micro(row.ours),
        row.fastest_peer or "-",
        _micro(min(row.peers.values(), default=None)),
        f"{row.speed_up:.2f}" if row.speed_up else "-",
        f"{row.target:g}" if row.target else "-",
        row.verdict,
        f"{row.copy / row.ours:.0%}" if row.copy and row.ours else "-",
    ]


def _other_times(row: Row) -> dict[str, float]:
    times = {"Ours from Python": row.from_python, "Floor": row.copy, **row.peers}
    return {name: seconds for name, seconds in times.items() if seconds}


def lines(row: Row) -> str:
    times = (f"{name} {_micro(seconds)}" for name, seconds in _other_times(row).items())
    details = ["; ".join(filter(None, [row.kernel, *times]))]
    details += [f"{name} was not timed: {reason}" for name, reason in row.not_run.items()]
    return "\n    ".join([_LINE.format(*_cells(row)), *details])


def _text(text: str) -> str:
    """Keeps Markdown and HTML from reading anything into it."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _grid(columns: list[str], alignment: str, body: list[list[str]]) -> str:
    rule = "|" + "".join("--:|" if side == "r" else "---|" for side in alignment)
    head, *rest = ("| " + " | ".join(map(_text, cells)) + " |" for cells in [columns, *body])
    return "\n".join([head, rule, *rest])


def _section(tables: list[Table]) -> list[str]:
    """Tables of one setting and machine. A workload's latest measurement stands."""
    rows = list({row.workload: row for table in tables for row in table.rows}.values())
    parts = [f"### {_text(tables[0].setting)}: {_text(tables[0].hardware)}"]
    for table in tables:
        versions = ", ".join(f"{name} {version}" for name, version in table.versions.items())
        parts += [_text(f"Measured on {table.date} with {versions}:")]
        parts += ["    " + " ".join(table.command.split())]
    parts.append(_grid(list(_COLUMNS), "lrlrrrlr", [_cells(row) for row in rows]))
    names = list(dict.fromkeys(name for row in rows for name in _other_times(row)))
    times = [
        [row.workload, row.kernel, *(_micro(_other_times(row).get(name)) for name in names)]
        for row in rows
    ]
    grid = _grid(["Workload", "Our kernel", *names], "ll" + "r" * len(names), times)
    parts += ["<details><summary>Every contender's time</summary>", grid, "</details>"]
    absent: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for name_and_reason in row.not_run.items():
            absent.setdefault(name_and_reason, []).append(row.workload)
    for (name, reason), workloads in absent.items():
        where = "any row" if len(workloads) == len(rows) else ", ".join(workloads)
        parts.append(_text(f"{name} was not timed on {where}: {reason}."))
    return parts


def render(page: Path, tables: list[Table]) -> None:
    """Replaces the marked part of `page`."""
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, marked, after = rest.rpartition(END)
    if not marked:
        raise ValueError(f"{page} lacks the marks {BEGIN} and {END}")
    groups: dict[tuple[str, str], list[Table]] = {}
    for table in tables:
        groups.setdefault((table.setting, table.hardware), []).append(table)
    parts = [part for group in groups.values() for part in _section(group)]
    page.write_text("\n\n".join([before + BEGIN, *parts, END + after]), encoding="utf-8")
