"""Inputs, float64 references and assertions that the tests share."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch

import meglite

Array = np.ndarray[Any, Any]

FLOATS = ["float32", "float16", "bfloat16", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

# Shapes and axes: short, odd and long rows, on every axis position.
PROBLEMS = [
    ((1,), 0),
    ((300, 3), -1),
    ((67, 8), 1),
    ((33, 32), -1),
    ((9, 197), -1),
    ((5, 1024), -1),
    ((3, 4099), -1),
    ((2, 50257), -1),
    ((140001,), 0),
    ((2, 21, 130), 1),
    ((1030, 5), 0),
    ((2, 1, 3, 2, 5, 1, 2, 2), -4),
]

# Each takes an array of shape (6, 10, 14).
VIEWS: dict[str, Callable[[Array], Array]] = {
    "transposed": lambda a: a.transpose(2, 0, 1),
    "reversed": lambda a: a[::-1, :, ::-1],
    "stepped": lambda a: a[1:, ::3, 1::2],
    "offset": lambda a: a.reshape(-1)[1:-23].reshape(3, 16, 17),
    "broadcast": lambda a: np.broadcast_to(a[:, :1], a.shape),
}


def need_gpu(present: bool, reason: str) -> None:
    if not present:
        (pytest.fail if os.environ.get("MEG_REQUIRE_CUDA") == "1" else pytest.skip)(reason)


@contextlib.contextmanager
def refused(text: str, status: meglite.Status = meglite.Status.INVALID_ARGUMENT) -> Iterator[None]:
    with pytest.raises(meglite.Error, match=re.escape(text)) as caught:
        yield
    assert caught.value.status is status


def normal(rng: np.random.Generator, shape: tuple[int, ...], dtype: str = "float32") -> Array:
    return (3 * rng.standard_normal(shape)).astype(dtype)


def to_torch(array: Array, device: str = "cpu") -> Any:
    bits = torch.from_numpy(array.copy().view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name)).to(device)


def to_numpy(tensor: Any) -> Array:
    bits = tensor.cpu().view(getattr(torch, f"int{8 * tensor.itemsize}"))
    return np.asarray(bits).view(str(tensor.dtype).removeprefix("torch."))


def assert_same_bits(actual: Array, expected: Array) -> None:
    assert actual.dtype == expected.dtype
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits), strict=True)


def assert_within(actual: Array, exact: Array, bound: Array) -> None:
    """`bound` is for f32 arithmetic. It shrinks for f64, and the final rounding is added."""
    assert actual.shape == exact.shape
    info = ml_dtypes.finfo(actual.dtype)
    allowed = bound * (2.0**-24 if actual.dtype == np.float64 else 1)
    allowed += (np.abs(exact) + allowed) * float(info.eps) / 2 + float(info.smallest_subnormal)
    excess = np.abs(actual.astype(np.float64) - exact) / allowed
    assert excess.max() <= 1, f"{excess.max()} times the bound at flat index {excess.argmax()}"


def exact_softmax(x: Array, axis: int, log: bool = False, scale: float = 1) -> tuple[Array, Array]:
    """The result in float64, and the documented bound on its error."""
    working = np.dtype(np.float64 if x.dtype == np.float64 else np.float32)
    z = (x.astype(working) * working.type(scale)).astype(np.float64)
    z -= z.max(axis, keepdims=True)
    total = np.exp(z).sum(axis, keepdims=True)
    if log:
        y = z - np.log(total)
        return y, (16 + 2 * np.abs(y)) * 2.0**-23
    y = np.exp(z) / total
    return y, y * (16 + np.abs(z)) * 2.0**-23 + 2.0**-120


def exact_softmax_backward(
    y: Array, dy: Array, axis: int, log: bool = False, scale: float = 1
) -> tuple[Array, Array]:
    """The result in float64, and the bound that follows from that on sums."""
    y, dy = y.astype(np.float64), dy.astype(np.float64)
    direct, weight, terms = (dy, np.exp(y), dy) if log else (y * dy, y, y * dy)
    dx = scale * (direct - weight * terms.sum(axis, keepdims=True))
    size = np.abs(direct) + weight * np.abs(terms).sum(axis, keepdims=True)
    return dx, abs(scale) * size * 2.0**-16 + 2.0**-120


def exact_argsort(x: Array, axis: int, descending: bool = False) -> tuple[Array, Array]:
    keys = x.astype(np.float64) if x.dtype.name in FLOATS else x
    if descending:  # the mirror of a stable sort of the mirror keeps ties in their first order
        mirrored = np.argsort(np.flip(keys, axis), axis, stable=True)
        indices = x.shape[axis] - 1 - np.flip(mirrored, axis)
    else:
        indices = np.argsort(keys, axis, stable=True)
    return np.take_along_axis(x, indices, axis), indices


class Bare:
    """A DLPack producer and nothing more."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> object:
        return self.array.__dlpack_device__()
