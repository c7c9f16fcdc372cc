from collections.abc import Callable
from typing import Any, NamedTuple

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
    close_to,
    one_of,
)
from megbench.peers import compiled, cub, cudnn, floor, ort
from megbench.workload import Workload


class Mode(NamedTuple):
    torch: Callable[..., Tensor]
    numpy: Callable[..., Any]
    onnx: str


MODES = {
    "sum": Mode(torch.sum, np.add.reduce, "ReduceSum"),
    "mean": Mode(torch.mean, np.mean, "ReduceMean"),
    "max": Mode(torch.amax, np.maximum.reduce, "ReduceMax"),
}


def tensors(workload: Workload, random: Callable[[], Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    x = random()
    return [x], [x.new_empty(x.select(workload.axis, 0).shape)]


def ours(h: meglite.Handle, workload: Workload, inputs: list[Any], outputs: list[Any]) -> Call:
    (x,), (y,), mode, axis = inputs, outputs, workload.options["mode"], workload.axis
    return lambda: [h.reduce(mode, x, axis, out=y)]


def check(case: Case) -> Check:
    x, options = case.inputs[0].double(), case.workload.options
    return close_to(*traced(x, **options), *traced(x.abs(), **options))


def _mode(case: Case) -> Mode:
    return MODES[case.workload.options["mode"]]


def eager(case: Case) -> Call:
    (x,), (y,), function, axis = case.inputs, case.outputs, _mode(case).torch, case.workload.axis
    return lambda: [function(x, axis, out=y)]


def traced(x: Tensor, mode: str, axis: int = -1) -> list[Tensor]:
    return [MODES[mode].torch(x, axis)]


def onnx_runtime(case: Case) -> Call:
    x, y = as_numpy(case.inputs[0]), as_numpy(case.outputs[0])
    return ort.bind(case, _mode(case).onnx, [x, np.array([case.workload.axis])], [y], keepdims=0)


def numpy(case: Case) -> Call:
    x, y = as_numpy(case.inputs[0]), as_numpy(case.outputs[0])
    function, axis = _mode(case).numpy, case.workload.axis
    return lambda: [function(x, axis, out=y)]


def _sums_rows(workload: Workload) -> bool:
    return workload.options["mode"] == "sum" and workload.collapsed[2] == 1


OPERATOR = Operator(
    tensors,
    ours,
    check,
    [
        Peer("PyTorch", eager),
        compiled.peer(traced),
        cub.streaming_peer("sum", _sums_rows),
        Peer("cuDNN", cudnn.reduce, ("gpu",)),
        Peer("ONNX Runtime", onnx_runtime, ("cpu",)),
        Peer("NumPy", numpy, ("cpu",)),
    ],
    required={"mode": one_of(MODES)},
    floors=floor.READS,
)
