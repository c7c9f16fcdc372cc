"""Plain copies that move as many bytes as a case's inputs and outputs hold: the floor."""

from collections.abc import Callable

import numpy as np
import torch

from megbench.contender import Call, Case, Peer, Tensor


def _buffers(case: Case) -> tuple[Tensor, Tensor]:
    words = -(-sum(tensor.nbytes for tensor in case.inputs + case.outputs) // 8)
    source = torch.empty(words, device=case.inputs[0].device).uniform_()
    return source, torch.zeros_like(source)


def _with_torch(move: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Case], Call]:
    def bind(case: Case) -> Call:
        source, destination = _buffers(case)
        return lambda: [move(source, destination)]

    return bind


def _memcpy(case: Case) -> Call:
    source, destination = (tensor.numpy() for tensor in _buffers(case))

    def call() -> list[Tensor]:
        np.copyto(destination, source)
        return [destination]

    return call


# Which is fastest depends on the size. A negation stands for a copy by a kernel.
COPIES = [
    Peer("copy by PyTorch", _with_torch(lambda source, out: out.copy_(source))),
    Peer("copy by a kernel", _with_torch(lambda source, out: torch.neg(source, out=out)), ("gpu",)),
    Peer("copy by memcpy", _memcpy, ("cpu",)),
]
