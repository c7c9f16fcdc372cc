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

from megbench import measure, report, results, run
from megbench.contender import Call, Case, Peer, operator_of
from megbench.workload import ROOT, Setting, Workload, listed
from meglite import Handle

ROW = results.Row("softmax f32 2x3", 1.5, 2e-6, "rows", 1e-6, {"A": 4e-6, "B": 9e-6}, {})
TABLE = results.Table("GPU", "card", {}, "bench", "today", [])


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
    extra = ["softmax f32 9x33", "softmax_backward bf16 4x30x9 axis=1", "argsort f16 50x7 axis=0"]
    extra += [
        "tile f32 5x3 times=[2,4]",
        "reduce f32 50 mode=sum",
        "reduce f32 5x7 mode=max axis=0",
    ]
    extra += ["elemwise f32 5x9 mode=add", "elemwise f32 5x9 mode=gelu", "cast f32 5x9 to=bf16"]
    extra += ["copy f32 3x4x5 order=[1,2,0]"]
    saved = tmp_path / "results.json"
    options = ["--device", "cpu", "--threads", "1", "--skip", "torch.compile", "--only-extra"]
    ran = bench(*options, "--json", saved, "--extra", *extra)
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
    assert (first, last, lost.workload, lost.verdict) == (ROW, ROW, "softmax f32 2", "FAILED")
    assert fate in lost.not_run[results.OURS]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_every_listed_workload_is_well_formed(device: str) -> None:
    for workload in listed(device):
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
    ],
)
def test_a_bad_workload_names_its_fault(text: str, cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        operator_of(Workload.parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "softmax f32 6x40",
        "softmax_backward f32 6x40",
        "argsort f32 6x40",
        "tile f32 6x40 times=[2,1]",
        "reduce f32 6x40 mode=sum",
        "elemwise f32 6x40 mode=gelu",
        "cast f32 6x40 to=f64",
        "copy f32 6x40 order=[1,0]",
    ],
)
def test_wrong_results_are_not_timed(
    cpu: Handle, monkeypatch: pytest.MonkeyPatch, text: str
) -> None:
    workload = Workload.parse(text)
    operator = operator_of(workload)

    def slightly_off(*arguments: Any) -> Call:
        call = operator.ours(*arguments)
        return lambda: [first * 1.001 if i == 0 else first for i, first in enumerate(call())]

    def idle(case: Case) -> Call:
        return lambda: case.outputs  # still right from the contender before, unless they are wiped

    peers = [operator.peers[0], Peer("idle", idle)]
    broken = dataclasses.replace(operator, ours=slightly_off, peers=peers)
    monkeypatch.setattr(measure, "operator_of", lambda _: broken)
    row = measure.measure(workload, Setting("cpu"), cpu, [])
    assert (row.verdict, list(row.peers)) == ("FAILED", ["PyTorch"])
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
    assert dataclasses.replace(ROW, ours=ours, target=target).verdict == verdict


def test_a_page_shows_the_latest_row_and_keeps_text_as_text(page: Path) -> None:
    later = dataclasses.replace(ROW, ours=8e-6, not_run={"C": f"a|b {report.END} *c*"})
    tables = [dataclasses.replace(TABLE, rows=[row]) for row in (ROW, later)]
    report.render(page, tables)
    text = page.read_text()
    assert "| softmax f32 2x3 | 8.00 | A | 4.00 | 0.50 | 1.5 | behind | 12% |" in text
    assert r"a\|b \<!-- results: end --\> \*c\*" in text
    assert not any(gone in text for gone in ("stale", "| met |"))
    assert (text[:7], text[-7:]) == ("before\n", "\nafter\n")
    report.render(page, tables)
    assert page.read_text() == text
