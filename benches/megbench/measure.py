"""Running the contenders on each workload: build, check, then time in turns."""

import contextlib
import gc
import multiprocessing
import os
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, cast

import torch

import meglite
from megbench.contender import Call, Case, Job, Peer, as_numpy, as_tensor, make_case, operator_of
from megbench.peers.floor import COPIES
from megbench.results import OURS, Row
from megbench.timing import CpuTimer, GpuTimer, Timer
from megbench.workload import Setting, Workload
from meglite._context import HostContext

FROM_PYTHON = "meglite"
# After one round, a peer this many times slower than the fastest cannot win, and is left there.
HOPELESS = 3
# Dead graphs leave memory that PyTorch does not reuse, but giving it back is slow.
_MOST_CACHED_BYTES = 8 << 30


def _peers(
    workload: Workload, setting: Setting, skipped: list[str]
) -> tuple[list[Peer], dict[str, str]]:
    """The peers to run, and the reason for each of the others."""
    peers = [] if workload.alone else operator_of(workload).peers_for(workload, setting)
    left_out = {p.name: "left out by --skip" for p in peers if p.name.startswith(tuple(skipped))}
    return [peer for peer in peers if peer.name not in left_out], left_out


def _attempt(job: Job) -> None:
    with contextlib.suppress(Exception):  # it fails again when the peer is bound, and is reported
        job[0](*job[1:])


def build_peers(plan: dict[Setting, list[Workload]], skipped: list[str]) -> None:
    """Compiles on every core before anything is timed."""
    jobs = dict.fromkeys(
        job
        for setting, workloads in plan.items()
        for workload in workloads
        for peer in _peers(workload, setting, skipped)[0]
        for job in peer.build(workload, setting)
    )
    if not jobs:
        return
    first, *others = jobs
    workers = max(len(os.sched_getaffinity(0)) - 1, 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        pending = pool.map(_attempt, others)
        _attempt(first)  # this process has to load the compiler anyway
        with contextlib.suppress(BrokenExecutor):  # a peer that crashes fails only its own row
            list(pending)


@contextlib.contextmanager
def session(setting: Setting) -> Iterator[meglite.Handle]:
    """Gives PyTorch and our handle the same threads, or the same stream."""
    torch.set_num_threads(setting.threads)
    if setting.device == "cpu":
        with meglite.Handle("cpu", setting.threads, "avx2" if setting.avx2 else None) as handle:
            yield handle
    else:
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream), meglite.Handle("cuda", stream=stream) as handle:
            yield handle


def _ours(handle: meglite.Handle, setting: Setting) -> list[Peer]:
    def public(case: Case) -> Call:
        inputs, outputs = case.inputs, case.outputs
        if setting.device == "cpu":
            inputs, outputs = list(map(as_numpy, inputs)), list(map(as_numpy, outputs))
        return operator_of(case.workload).ours(handle, case.workload, inputs, outputs)

    def prepared(case: Case) -> Call:
        """The C call alone, on the descriptors that a Python call has left bound."""
        context = cast("HostContext", handle._context)
        context._plans.clear()
        outputs = public(case)()
        (plan,), workspace = context._plans.values(), context._workspace

        def call() -> Sequence[Any]:
            plan.execute(workspace[1])
            return outputs

        return call

    if setting.device == "gpu":  # a graph's replay has no host overhead either way
        return [Peer(OURS, public)]
    return [Peer(OURS, prepared)] + [Peer(FROM_PYTHON, public)] * (not setting.brief)


def _contest(timers: dict[str, Timer], groups: list[list[str]], rounds: int) -> dict[str, float]:
    """Only the fastest of each group of peers counts."""
    samples = {name: timer.turn() for name, timer in timers.items()}
    running = dict(timers)
    for group in filter(None, groups):
        fastest = min(min(samples[name]) for name in group)
        for name in group:
            if min(samples[name]) >= HOPELESS * fastest:
                del running[name]
    # A shared last-level cache takes several turns to admit the input, so in a fixed order the
    # first contender would warm it for the others.
    order = random.Random(0)
    for _ in range(rounds - 1):
        for name in order.sample(list(running), len(running)):
            samples[name] += running[name].turn()
    return {name: timers[name].summarise(seconds) for name, seconds in samples.items()}


def measure(
    workload: Workload, setting: Setting, handle: meglite.Handle, skipped: list[str]
) -> Row:
    gc.collect(1)
    if torch.cuda.memory_reserved() > _MOST_CACHED_BYTES:
        torch.cuda.empty_cache()
    kind: type[Timer] = GpuTimer if setting.device == "gpu" else CpuTimer
    case = make_case(workload, setting)
    cases = [case, *(make_case(workload, setting, seed) for seed in range(1, kind.sets(case)))]
    operator = operator_of(workload)
    check = operator.check(case)
    peers, not_run = _peers(workload, setting, skipped)
    floors = [floor for floor in operator.floors or COPIES if setting.device in floor.devices]
    floors = [] if workload.alone else floors
    ours = _ours(handle, setting)
    timers: dict[str, Timer] = {}
    for contender in [*ours, *peers, *floors]:
        try:
            timer = kind([contender.bind(each) for each in cases], contender.capturable, setting)
            if contender not in floors:
                for output in case.outputs:
                    output.view(-1).view(torch.uint8).fill_(0xFF)  # NaN, or index -1
                check([as_tensor(result) for result in timer.results()], contender in ours)
            timers[contender.name] = timer
        except Exception as error:
            not_run[contender.name] = str(error).strip().partition("\n")[0] or repr(error)
    if setting.device == "gpu":
        torch.cuda.synchronize()  # a kernel's fault spoils the process, so let it end on this row
    ran = [peer for peer in peers if peer.name in timers]
    specialists = [peer.name for peer in ran if peer.specialist and setting.device == "gpu"]
    general = [peer.name for peer in ran if peer.name not in specialists]
    rounds = kind.BRIEF_ROUNDS if setting.brief else kind.ROUNDS
    seconds = _contest(timers, [general, specialists], rounds)
    return Row(
        workload=str(workload),
        # Held to AVX2, the aim is only to be ahead.
        target=1.0 if setting.avx2 and workload.target else workload.target,
        ours=seconds.get(OURS),
        kernel=handle.last_kernel if OURS in seconds else "",
        copy=min((seconds[floor.name] for floor in floors if floor.name in seconds), default=None),
        peers={name: seconds[name] for name in general},
        not_run=not_run,
        from_python=seconds.get(FROM_PYTHON),
        specialists={name: seconds[name] for name in specialists},
        floor_target=workload.floor_target,
    )
