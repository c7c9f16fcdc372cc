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
    one_of,
)
from megbench.peers import compiled, cub, ort
from megbench.workload import DTYPES, Workload


def tensors(workload: Workload, random: Callable[[], Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    x = random()
    return [x], [torch.empty_like(x, dtype=getattr(torch, DTYPES[workload.options["to"]]))]


def ours(h: meglite.Handle, workload: Workload, inputs: list[Any], outputs: list[Any]) -> Call:
    (x,), (y,), dtype = inputs, outputs, DTYPES[workload.options["to"]]
    return lambda: [h.cast(x, dtype, out=y)]


def check(case: Case) -> Check:
    return equal_to(*traced(*case.inputs, **case.workload.options))


def eager(case: Case) -> Call:
    (x,), (y,) = case.inputs, case.outputs
    return lambda: [y.copy_(x)]


def traced(x: Tensor, to: str) -> list[Tensor]:
    return [x.to(getattr(torch, DTYPES[to]), copy=True)]


def onnx_runtime(case: Case) -> Call:
    x, y = as_numpy(case.inputs[0]), as_numpy(case.outputs[0])
    return ort.bind(case, "Cast", [x], [y], to=ort.element_type(y))


OPERATOR = Operator(
    tensors,
    ours,
    check,
    [
        Peer("PyTorch", eager),
        compiled.peer(traced),
        cub.streaming_peer("to_bf16", lambda workload: workload.options["to"] == "bf16"),
        Peer("ONNX Runtime", onnx_runtime, ("cpu",)),
        Peer("NumPy", lambda case: copy_by_numpy(case.inputs[0], case.outputs[0]), ("cpu",)),
    ],
    options=(),
    required={"to": one_of(DTYPES)},
)
