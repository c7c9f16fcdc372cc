"""Cast between every pair of types, and quantised tensors, on every back end."""

import functools
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.random import Generator

from meglite import Handle, Quantized, QuantizedType
from support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    RANKS,
    Array,
    Scattered,
    any_bits,
    assert_same_bits,
    assert_same_values,
    exact_softmax,
    normal,
    noting,
    random_shape,
    special_values,
    to_numpy,
    to_torch,
)

QUANTIZED = [
    QuantizedType("int8", 0.25, -3),
    QuantizedType("uint8", 0.1, 200),
    QuantizedType("int32", 2.0, -(2**31) + 5),
]
Type = str | QuantizedType


def near_ties(dtype: str) -> Array:
    """Numbers at and beside those where a narrower float's rounding turns, or a range ends."""
    turns = [
        (2**digits + odd) * 2**exponent
        for digits in (8, 11, 24, 53)
        for odd in (-1, 0, 1, 3)
        for exponent in range(64 - digits)
    ]
    if dtype in INTEGERS:
        numbers = [sign * turn + step for turn in turns for sign in (1, -1) for step in (-1, 0, 1)]
        return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)
    halves = np.arange(600) / 8
    with np.errstate(over="ignore"):
        x = np.outer([1, 2.0**-36, 2.0**-160, 2.0**64], [*map(float, turns), *halves]).astype(dtype)
    x = np.stack([np.nextafter(x, -np.inf), x, np.nextafter(x, np.inf)])
    return np.stack([x, -x]).ravel()


@functools.cache
def stored_values(dtype: str) -> Array:
    size = np.dtype(dtype).itemsize
    if size <= 2:
        return np.arange(256**size, dtype=f"u{size}").view(dtype)
    rng = np.random.default_rng(size)
    return np.concatenate([special_values(dtype), near_ties(dtype), any_bits(rng, (2001,), dtype)])


def source(kind: Type) -> Any:
    if isinstance(kind, str):
        return stored_values(kind)
    return Quantized(stored_values(kind.storage.name), kind.scale, kind.zero_point)


def saturated(whole: Array, dtype: Any) -> Array:
    info = np.iinfo(dtype)
    return np.clip(whole, np.longdouble(info.min), np.longdouble(info.max)).astype(dtype)


def converted(x: Any, to: Type) -> Array:
    """The stored result, by way of a float that holds every 64-bit integer."""
    if isinstance(x, Quantized):
        x = x.scale * (x.array.astype(float) - x.zero_point)
    x = x.view(np.uint8) != 0 if x.dtype == bool else x
    if x.dtype.name not in FLOATS and to in INTEGERS:
        return x.astype(to)
    exact = (x.astype(float) if x.dtype.name in FLOATS else x).astype(np.longdouble)
    if to == "bool":
        return exact != 0
    if to in FLOATS:
        info = ml_dtypes.finfo(to)
        last_place = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
        return np.ldexp(np.rint(np.ldexp(exact, -last_place)), last_place).astype(float).astype(to)
    exact[np.isnan(exact)] = 0
    if isinstance(to, str):
        return saturated(np.trunc(exact), to)
    return saturated(np.rint(exact.astype(float) / to.scale) + to.zero_point, to.storage)


@functools.cache
def expected(kind: Type, to: Type) -> Array:
    with np.errstate(all="ignore"):
        return converted(source(kind), to)


@pytest.mark.parametrize("kind", DTYPES + QUANTIZED, ids=str)
def test_every_pair(h: Handle, kind: Type) -> None:
    x = source(kind)
    for to in DTYPES + QUANTIZED:
        with noting(to):
            y = h.cast(x, to)
            assert y.dtype == to
            if to == kind:
                assert_same_bits(getattr(y, "array", y), getattr(x, "array", x))
            else:
                assert_same_values(getattr(y, "array", y), expected(kind, to))


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
def test_narrowing_matches_numpy_and_pytorch(h: Handle, to: str) -> None:
    x = stored_values("float32")
    with np.errstate(all="ignore"):
        assert_same_values(h.cast(x, to), x.astype(to))
    assert_same_values(h.cast(x, to), to_numpy(to_torch(x).to(getattr(torch, to))))


@pytest.mark.parametrize(("dtype", "to"), [("float32", "float16"), ("int8", "float64")])
def test_any_layout(h: Handle, rng: Generator, dtype: str, to: str) -> None:
    for shape in [*(random_shape(rng, rank, 3000) for rank in [*RANKS] * 3), (4, 0)]:
        x, out = normal(rng, shape, dtype), Scattered(h, rng, np.zeros(shape, to))
        h.cast(Scattered(h, rng, x).array, to, out=out.array)
        assert_same_values(out.read(), x.astype(to))


def test_moving_data_keeps_its_quantisation(h: Handle) -> None:
    x = Quantized(np.array([1, 2], np.uint8), 0.5, 9)
    for y, stored in (
        (h.tile(x, 2), [1, 2, 1, 2]),
        (h.repeat(x, 2), [1, 1, 2, 2]),
        (h.copy(x), [1, 2]),
        (h.elemwise("where", np.array([True, False]), x, Quantized(np.uint8(7), 0.5, 9)), [1, 7]),
    ):
        assert (y.dtype, y.array.tolist()) == (QuantizedType("uint8", 0.5, 9), stored)


def test_a_quantised_out_gives_the_scale_and_zero_point(h: Handle) -> None:
    for scale, zero_point, stored in [(0.5, 0, 6), (0.25, 0, 12), (0.25, -2, 10)]:
        for dtype in ("int8", QuantizedType("int8", scale, zero_point)):
            out = Quantized(np.zeros(1, np.int8), scale, zero_point)
            assert h.cast(np.array([3.0]), dtype, out=out) is out
            assert out.array.tolist() == [stored]


def test_a_quantised_tensor_keeps_its_library(cpu: Handle) -> None:
    y = cpu.cast(torch.tensor([1.0, -2.0]), QuantizedType("int8", 0.5, 1))
    assert y.array.equal(torch.tensor([3, -3], dtype=torch.int8))
    assert cpu.cast(y, "float32").equal(torch.tensor([1.0, -2.0]))


def test_a_certain_winner_saturates(h: Handle) -> None:
    x = Quantized(np.array([100, -100], np.int8), 0.25, 0)
    y = h.softmax(x)
    assert (y.array.tolist(), y.scale, y.zero_point) == ([127, -128], 1 / 256, -128)
    out = Quantized(np.zeros(2, np.uint8), 0.01, 3)
    assert h.softmax(x, out=out).array.tolist() == [103, 3]


@pytest.mark.parametrize("log", [False, True], ids=["plain", "log"])
@pytest.mark.parametrize(
    "kind", [*QUANTIZED[:2], QuantizedType("int32", 1e-3, 7), "bfloat16"], ids=str
)
def test_quantised_softmax(h: Handle, rng: Generator, kind: Type, log: bool) -> None:
    outputs: list[Any] = [QuantizedType("uint8", 0.004, 9), QuantizedType("int32", 2.0**-16)]
    outputs += [] if kind in FLOATS else [None, "float32"]
    for shape, axis in [((40, 7), 1), ((3, 5000), 1), ((2, 21, 130), 1), ((0, 3), 1)]:
        x = h.cast(normal(rng, shape), kind)
        z = converted(x, "float32")
        exact, bound = exact_softmax(z, axis, log, 0.7)
        for to in outputs:
            y = h.softmax(x, axis, log, 0.7, dtype=to)
            assert to is None or y.dtype == to
            low, high = (converted(exact + sign * bound, to or y.dtype) for sign in (-2, 2))
            stored = getattr(y, "array", y)
            assert stored.shape == shape
            assert ((low <= stored) & (stored <= high)).all()
            if h.device != "naive":
                assert_same_bits(stored, converted(h.softmax(z, axis, log, 0.7), to or y.dtype))
