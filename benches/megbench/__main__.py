"""Checks results, then times megenginelite, its peers and a plain copy. See docs/benchmarks.md."""

import argparse
import ctypes
import datetime
import os
import shlex
import sys
from pathlib import Path

from megbench import report, results
from megbench.workload import ROOT, Setting, Workload, listed, parse_shape

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--device", nargs="+", choices=["gpu", "cpu"], help="default: those present")
    add("--op", nargs="+", help="only these operators")
    add("--shape", nargs="+", help="only these shapes, such as 1x128256")
    add(
        "--extra",
        nargs="+",
        default=[],
        metavar="WORKLOAD",
        help="also run these, such as 'softmax bf16 64x999x8 axis=1'",
    )
    add("--only-extra", action="store_true", help="leave out the listed workloads")
    add("--threads", nargs="+", type=int, default=[1, 0], help="0 is all cores; default: 1 0")
    add("--avx2", action="store_true", help="hold every CPU contender to AVX2")
    add(
        "--skip", nargs="+", default=[], metavar="PEER", help="leave out peers whose names start so"
    )
    add("--build-only", action="store_true", help="compile the peers for a later run, and stop")
    add("--json", type=Path, metavar="FILE", help="write the results here")
    add(
        "--render",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="time nothing, and write these results into the page",
    )
    add(
        "--page", type=Path, default=ROOT / "docs/benchmarks.md", help="default: docs/benchmarks.md"
    )
    return parser


def _prepare_process(avx2: bool) -> None:
    """What has to be settled before NumPy and PyTorch are loaded."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # nothing here multiplies matrices
    if avx2:
        os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
        os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"
    # The heap keeps its pages, so that a peer which must allocate does not pay for page faults.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)


def _plan(arguments: argparse.Namespace) -> dict[Setting, list[Workload]]:
    import torch

    import meglite
    from megbench.contender import operator_of

    gpu = torch.cuda.is_available() and meglite.cuda_device_count() > 0
    if not gpu:
        reason = "PyTorch and this build of megenginelite do not both find a GPU"
        if "gpu" in (arguments.device or []):
            raise ValueError(reason)
        if not arguments.device:
            print(f"The GPU rows are left out: {reason}.")
    extra = [Workload.parse(text) for text in arguments.extra]
    for workload in extra:
        operator_of(workload)  # raises for an unknown operator or option
    shapes = [parse_shape(text) for text in arguments.shape or []]
    plan = {}
    for device in arguments.device or (["gpu", "cpu"] if gpu else ["cpu"]):
        workloads = [
            workload
            for workload in ([] if arguments.only_extra else listed(device))
            if (not arguments.op or workload.operator in arguments.op)
            and (not shapes or workload.shape in shapes)
        ] + extra
        if workloads and device == "gpu":
            plan[Setting(device)] = workloads
        elif workloads:
            for threads in arguments.threads:
                handle = meglite.Handle("cpu", threads, "avx2" if arguments.avx2 else None)
                plan[Setting(device, handle.threads, arguments.avx2)] = workloads
    if not plan:
        raise ValueError("no workload of benches/workloads.toml matches; --extra adds others")
    return plan


def _run(arguments: argparse.Namespace, plan: dict[Setting, list[Workload]]) -> bool:
    """Whether all of our results were right."""
    from megbench import machine, measure

    measure.build_peers(plan, arguments.skip)
    if arguments.build_only:
        return True
    command = shlex.join(["scripts/bench", *sys.argv[1:]])
    today = datetime.date.today().isoformat()
    tables: list[results.Table] = []
    for setting, workloads in plan.items():
        table = results.Table(
            str(setting), machine.hardware(setting.device), {}, command, today, []
        )
        tables.append(table)
        print(f"\n{setting}: {table.hardware}. Times in microseconds.\n{report.HEADING}")
        with measure.session(setting) as handle:
            for workload in workloads:
                table.rows.append(measure.measure(workload, setting, handle, arguments.skip))
                table.versions = machine.versions(setting.device)
                print(report.lines(table.rows[-1]), flush=True)
                if arguments.json:  # after each row, so that an interrupted run keeps the rest
                    results.save(arguments.json, tables)
    return all(row.ours is not None for table in tables for row in table.rows)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.render:
        try:
            tables = [table for path in arguments.render for table in results.load(path)]
            report.render(arguments.page, tables)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        return 0
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")
    _prepare_process(arguments.avx2)
    from meglite import Error

    try:
        plan = _plan(arguments)
    except (Error, ValueError) as error:
        parser.error(str(error))
    return 0 if _run(arguments, plan) else 1


if __name__ == "__main__":
    sys.exit(main())
