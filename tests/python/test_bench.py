"""The benchmark's checks, verdicts and reports. No test depends on a time."""

import argparse
import dataclasses
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest

from megbench import measure, report, results, run, sweep, timing
from megbench.contender import Call, Case, Peer, operator_of
from megbench.workload import ROOT, Setting, Workload, listed
from meglite import Handle

ROW = results.Row("softmax f32 2x3", 1.5, 2e-6, "rows", 1e-6, {"A": 4e-6, "B": 9e-6}, {})
TABLE = results.Table("GPU", "card", {}, "bench", "today", [])
SMALL = [
    "softmax f32 6x40",
    "softmax_backward f32 6x40",
    "masked_softmax f32 6x40 mask=causal",
    "argsort f32 6x40",
    "tile f32 6x40 times=[2,1]",
    "reduce f32 6x40 mode=sum",
    "elemwise f32 6x40 mode=gelu",
    "cast f32 6x40 to=f64",
    "copy f32 6x40 order=[1,0]",
    "topk f32 6x40 k=4",
    "argmax f32 6x40",
    "cumsum f32 6x40",
    "gather f32 6x40",
    "cross_entropy f32 6x40",
    "sample f32 6x40 top_p=0.5",
]


def bench(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    path = os.pathsep.join(filter(None, [str(ROOT / "benches"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "megbench", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def page(tmp_path: Path) -> Path:
    path = tmp_path / "page.md"
    path.write_text(f"before\n{report.BEGIN}\nstale\n{report.END}\nafter\n")
    return path


def test_measures_and_renders(tmp_path: Path, page: Path) -> None:
    extra = [*SMALL, "softmax_backward bf16 4x30x9 axis=1", "argsort f16 50x7 axis=0"]
    extra += ["reduce f32 50 mode=sum", "reduce f32 5x7 mode=max axis=0"]
    extra += ["elemwise f32 5x9 mode=add", "copy f32 3x4x5 order=[1,2,0]"]
    extra += ["masked_softmax bf16 2x5x9 mask=bool", "masked_softmax bf16 5x9 mask=additive"]
    extra += ["sample f32 2x50257 top_k=50 input=gpt2", "topk f32 40x3 k=5 axis=0 input=few"]
    saved = tmp_path / "results.json"
    options = ["--device", "cpu", "--threads", "1", "--skip", "torch.compile", "--only-extra"]
    ran = bench(*options, "--brief", "--json", saved, "--extra", *extra)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    (table,) = results.load(saved)
    assert [row.workload for row in table.rows] == extra
    assert all(row.ours and row.copy and "PyTorch" in row.peers for row in table.rows)
    assert bench("--render", saved, "--page", page).returncode == 0
    text = page.read_text()
    assert all(f"| {workload} |" in text.replace("\\", "") for workload in extra)
    assert "torch.compile was not timed" in text
    assert "wrong" not in text


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("fate", ["stopped", "took over"])
def test_a_lost_workload_leaves_the_others(monkeypatch: pytest.MonkeyPatch, fate: str) -> None:
    def child(arguments: argparse.Namespace, done: int, pipe: Connection) -> None:
        for length in range(done + 1, 4):
            pipe.send((TABLE, Workload("softmax", "f32", (length,))))
            if length == 2:
                os._exit(1) if fate == "stopped" else signal.pause()
            pipe.send((ROW, {}))
        pipe.send(None)

    waits = iter([True, fate == "stopped", True])
    monkeypatch.setattr(run, "_measure", child)
    monkeypatch.setattr(Connection, "poll", lambda *_: next(waits))
    first, lost, last = (row for _, row in run._rows(argparse.Namespace(timeout=9)))
    assert (first, last, lost.workload) == (ROW, ROW, "softmax f32 2")
    assert "FAILED" in report.lines(lost)
    assert fate in lost.not_run[results.OURS]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_every_listed_workload_is_well_formed(device: str) -> None:
    for workload in listed(device) + sweep.workloads(device):
        assert operator_of(workload).peers_for(workload, Setting(device))
        assert workload.collapsed[1] == workload.shape[workload.axis]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("softmax f32", "OPERATOR DTYPE SHAPE"),
        ("softmax f8 3", "'f8'"),
        ("softmax f32 3x0", "'3x0'"),
        ("softmax f32 3 axis=x", "axis x"),
        ("softmax f32 3 axis=", "'axis='"),
        ("tile f32 3 times=[1,2]", "a positive count for each axis"),
        ("reduce f32 3", "needs the option mode"),
        ("copy f32 3x4 order=[1,1]", "each axis once"),
        ("softmax f32 3 axis=1", "axis 1"),
        ("softmax f32 3 k=1", "no option k"),
        ("hardmax f32 3", "'hardmax'"),
        ("topk f32 3 k=4", "from 1 to the length"),
        ("sample f32 3 top_p=0", "above 0"),
        ("softmax f32 3 input=odd", "input 'odd'"),
        ("softmax f32 3 input=gpt2", "50257"),
    ],
)
def test_a_bad_workload_names_its_fault(text: str, cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        operator_of(Workload.parse(text))


@pytest.mark.parametrize("text", SMALL)
def test_wrong_results_are_not_timed(
    cpu: Handle, monkeypatch: pytest.MonkeyPatch, text: str
) -> None:
    workload = Workload.parse(text)
    operator = operator_of(workload)

    def slightly_off(*arguments: Any) -> Call:
        call = operator.ours(*arguments)

        def spoiled() -> list[Any]:
            first, *others = call()
            return [first * 1.001 if first.dtype.kind == "f" else (first + 1) % 40, *others]

        return spoiled

    def idle(case: Case) -> Call:
        return lambda: case.outputs  # still right from the contender before, unless they are wiped

    peers = [operator.peers[0], Peer("idle", idle)]
    broken = dataclasses.replace(operator, ours=slightly_off, peers=peers)
    monkeypatch.setattr(measure, "operator_of", lambda _: broken)
    row = measure.measure(workload, Setting("cpu", brief=True), cpu, [])
    assert (row.ours, list(row.peers)) == (None, ["PyTorch"])
    assert "wrong" in row.not_run[measure.OURS]


@pytest.mark.parametrize(
    ("ours", "target", "verdict"),
    [
        (2e-6, 2.0, "met"),
        (2e-6, 2.1, "short"),
        (4.1e-6, 1.0, "met"),
        (4.1e-6, 1.05, "short"),
        (4.2e-6, 1.0, "behind"),
        (2e-6, None, "no target"),
    ],
)
def test_verdicts(ours: float, target: float | None, verdict: str) -> None:
    (comparison,) = dataclasses.replace(ROW, ours=ours, target=target).comparisons
    assert comparison.verdict == verdict


@pytest.mark.parametrize(
    ("floor", "verdicts"), [(1.5e-6, ["met", "short", "short"]), (1.95e-6, ["met", "met", "met"])]
)
def test_specialists_and_the_floor_have_their_own_targets(
    floor: float, verdicts: list[str]
) -> None:
    row = dataclasses.replace(ROW, copy=floor, specialists={"S": 2.1e-6}, floor_target=1.3)
    assert [each.rival for each in row.comparisons] == ["A", "S", "The floor"]
    assert [each.verdict for each in row.comparisons] == verdicts


def test_a_sweep_is_drawn_and_names_its_cliffs(page: Path) -> None:
    times = {"8x2": 2e-6, "4x5": 8e-6, "2x9 input=random": 2e-6, "2x9 input=few": 5e-6}
    rows = [
        dataclasses.replace(
            ROW, workload=f"softmax f32 {text}", ours=ours, peers={} if "=" in text else ROW.peers
        )
        for text, ours in times.items()
    ]
    report.render(page, [dataclasses.replace(TABLE, rows=rows, sweep=True)])
    text = page.read_text()
    assert "| softmax f32 | 0.50 | 5 | A | 5 |" in text
    assert "| softmax f32 2x9 | - | - | - | 2.50 | - | - |" in text
    assert "(plots/sweep-gpu-card.png)" in text
    assert (page.parent / "plots/sweep-gpu-card.png").read_bytes().startswith(b"\x89PNG")


def test_a_page_shows_the_latest_row_and_keeps_text_as_text(page: Path) -> None:
    later = dataclasses.replace(ROW, ours=8e-6, not_run={"C": f"a|b {report.END} *c*"})
    tables = [dataclasses.replace(TABLE, rows=[row]) for row in (ROW, later)]
    report.render(page, tables)
    text = page.read_text()
    assert "| softmax f32 2x3 | 8.00 | 12% | A | 4.00 | 0.50 | 1.5 | behind |" in text
    assert r"a\|b \<!-- results: end --\> \*c\*" in text
    assert not any(gone in text for gone in ("stale", "| met |"))
    assert (text[:7], text[-7:]) == ("before\n", "\nafter\n")
    report.render(page, tables)
    assert page.read_text() == text


def test_no_contender_always_finds_the_cache_cold() -> None:
    turns = ["floor"]

    class Warmed(timing.CpuTimer):
        """Slow unless the turn before it read the same input."""

        def __init__(self, name: str) -> None:
            self.name = name

        def turn(self) -> list[float]:
            turns.append(self.name)
            return [2.0 if turns[-2] == "floor" else 1.0]

    timers = {name: Warmed(name) for name in ("ours", "peer", "floor")}
    seconds = measure._contest(timers, [["peer"]], Warmed.ROUNDS)
    assert seconds["ours"] == seconds["peer"] == 1.0
    assert turns.count("ours") == turns.count("peer") == Warmed.ROUNDS
