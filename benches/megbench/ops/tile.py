from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import meglite
from megbench.contender import (
    Call,
    Case,
    Check,
    Operator,
    Peer,
    Tensor,
    as_numpy,
    copy_by_numpy,
    equal_to,
)
from megbench.peers import compiled, floor, ort
from megbench.workload import Workload


def tensors(workload: Workload, random: Callable[[], Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    x, times = random(), workload.options["times"]
    return [x], [x.new_empty([t * n for t, n in zip(times, x.shape, strict=True)])]


def ours(h: meglite.Handle, workload: Workload, inputs: list[Any], outputs: list[Any]) -> Call:
    (x,), (y,), times = inputs, outputs, workload.options["times"]
    return lambda: [h.tile(x, times, out=y)]


def check(case: Case) -> Check:
    return equal_to(*traced(*case.inputs, **case.workload.options))


def _split(case: Case) -> tuple[Tensor, Tensor]:
    """Views in which each axis is a copy and a place, so that tiling is a broadcast."""
    (x,), (y,) = case.inputs, case.outputs
    pairs = list(zip(case.workload.options["times"], x.shape, strict=True))
    source = x.view([extent for _, n in pairs for extent in (1, n)])
    return source, y.view([extent for pair in pairs for extent in pair])


def eager(case: Case) -> Call:
    """What `torch.tile` does, less its allocation."""
    source, destination = _split(case)

    def call() -> list[Tensor]:
        destination.copy_(source)
        return case.outputs

    return call


def traced(x: Tensor, times: list[int]) -> list[Tensor]:
    return [torch.tile(x, times)]


def onnx_runtime(case: Case) -> Call:
    x, y = as_numpy(case.inputs[0]), as_numpy(case.outputs[0])
    return ort.bind(case, "Tile", [x, np.array(case.workload.options["times"])], [y])


def numpy(case: Case) -> Call:
    x, times = as_numpy(case.inputs[0]), case.workload.options["times"]
    return lambda: [np.tile(x, times)]


def numpy_broadcast(case: Case) -> Call:
    return copy_by_numpy(*_split(case), case.outputs)


def _counts(workload: Workload, times: Any) -> bool:
    each = isinstance(times, list) and len(times) == len(workload.shape)
    return each and all(type(count) is int and count > 0 for count in times)


OPERATOR = Operator(
    tensors,
    ours,
    check,
    [
        Peer("PyTorch", eager),
        compiled.peer(traced),
        Peer("ONNX Runtime", onnx_runtime, ("cpu",)),
        Peer("NumPy", numpy, ("cpu",)),
        Peer("NumPy broadcast", numpy_broadcast, ("cpu",)),
    ],
    options=(),
    required={"times": ("a positive count for each axis, such as [2,8]", _counts)},
    floors=floor.FILLS,
)
