"""A dense copy of a view whose axes are in another order: a transpose."""

from collections.abc import Callable
from typing import Any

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
from megbench.peers import compiled, cudnn, ort
from megbench.workload import Workload


def tensors(workload: Workload, random: Callable[[], Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    view = random().permute(workload.options["order"])
    return [view], [view.new_empty(view.shape)]


def ours(h: meglite.Handle, workload: Workload, inputs: list[Any], outputs: list[Any]) -> Call:
    (x,), (y,) = inputs, outputs
    return lambda: [h.copy(x, out=y)]


def check(case: Case) -> Check:
    return equal_to(case.inputs[0])


def eager(case: Case) -> Call:
    (x,), (y,) = case.inputs, case.outputs
    return lambda: [y.copy_(x)]


def traced(x: Tensor, order: list[int]) -> list[Tensor]:
    return [x.clone(memory_format=torch.contiguous_format)]


def onnx_runtime(case: Case) -> Call:
    order = case.workload.options["order"]
    dense = case.inputs[0].permute([order.index(axis) for axis in range(len(order))])
    return ort.bind(case, "Transpose", [as_numpy(dense)], [as_numpy(case.outputs[0])], perm=order)


def _permutes(workload: Workload, order: Any) -> bool:
    integers = isinstance(order, list) and all(type(axis) is int for axis in order)
    return integers and sorted(order) == list(range(len(workload.shape)))


OPERATOR = Operator(
    tensors,
    ours,
    check,
    [
        Peer("PyTorch", eager),
        compiled.peer(traced),
        Peer("cuDNN", cudnn.transform, ("gpu",), lambda workload: len(workload.shape) <= 4),
        Peer("ONNX Runtime", onnx_runtime, ("cpu",)),
        Peer("NumPy", lambda case: copy_by_numpy(case.inputs[0], case.outputs[0]), ("cpu",)),
    ],
    options=(),
    required={"order": ("each axis once, such as [1,0]", _permutes)},
)
