"""Reduce against NumPy and PyTorch, on every back end."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch
from numpy.random import Generator

import meglite
from meglite import Handle
from support import (
    FLOATS,
    INTEGERS,
    RANKS,
    Array,
    Scattered,
    any_bits,
    assert_same_values,
    assert_within,
    fetch,
    normal,
    random_shape,
    special_values,
)

Axes = tuple[int, ...]
REFERENCES: dict[str, Callable[[Array, Axes], Any]] = {
    "sum": np.sum,
    "sum_sqr": lambda x, axes: np.sum(x * x, axes),
    "mean": np.mean,
    "product": np.prod,
    "min": np.min,
    "max": np.max,
    "logsumexp": np.logaddexp.reduce,
}
every_mode = pytest.mark.parametrize("mode", meglite.reduce_modes())


def subsets(rank: int) -> list[Axes]:
    return [axes for n in range(rank + 1) for axes in itertools.combinations(range(rank), n)]


# Every subset of four axes, then short and long reductions along and across memory.
PROBLEMS = [((3, 5, 2, 7), axes) for axes in subsets(4)] + [
    ((), ()),
    ((700, 3), (1,)),
    ((300, 16), (1,)),
    ((9, 1030), (1,)),
    ((70001,), (0,)),
    ((4100, 5), (0,)),
    ((130, 200), (0,)),
    ((6, 33, 70), (0, 2)),
]


def operand(rng: Generator, mode: str, shape: tuple[int, ...], dtype: str) -> Array:
    """A long product stays in range."""
    x = normal(rng, shape, "float64")
    return np.asarray(np.copysign(np.exp(x / 300), x) if mode == "product" else x).astype(dtype)


def assert_reduced(y: Array, mode: str, x: Array, axes: Axes) -> None:
    with np.errstate(all="ignore"):
        x = x.astype(np.float64)
        exact = np.asarray(REFERENCES[mode](x, axes))
        if mode in ("min", "max"):
            bound = np.zeros(exact.shape)
        elif mode == "logsumexp":
            bound = (16 + 2 * np.abs(exact)) * 2.0**-23
        elif mode == "product":
            bound = np.abs(exact) * (x.size // exact.size) * 2.0**-23
        else:
            bound = REFERENCES[mode](np.abs(x), axes) * 2.0**-17
    assert_within(y, exact, bound)


@every_mode
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_meet_their_bounds(h: Handle, rng: Generator, mode: str, dtype: str) -> None:
    for shape, axes in PROBLEMS:
        x = operand(rng, mode, shape, dtype)
        y = h.reduce(mode, x, axes)
        assert y.dtype == dtype
        assert_reduced(y, mode, x, axes)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_in_64_bits(h: Handle, rng: Generator, dtype: str) -> None:
    wide = np.dtype(np.uint64 if dtype.startswith("u") else np.int64)
    for shape, axes in PROBLEMS:
        x = any_bits(rng, shape, dtype)
        for mode in ("sum", "sum_sqr", "product", "min", "max"):
            given = np.asarray(x | 1) if mode == "product" else x  # even factors would leave 0
            with np.errstate(over="ignore"):
                exact = np.asarray(REFERENCES[mode](given.astype(wide), axes))
            assert_same_values(h.reduce(mode, given, axes, dtype=wide), exact)
            assert_same_values(h.reduce(mode, given, axes), exact.astype(dtype))


def test_the_mean_of_integers_is_truncated_unless_it_is_a_float(h: Handle) -> None:
    x = np.array([[127, 126], [-128, -127]], np.int8)
    assert h.reduce("mean", x, 1).tolist() == [126, -127]
    assert h.reduce("mean", x, 1, dtype="float32").tolist() == [126.5, -127.5]


def test_min_and_max_of_bool_are_all_and_any(h: Handle, rng: Generator) -> None:
    for shape, axes in PROBLEMS:
        rare = 1 / math.prod(shape[axis] for axis in axes) / 2
        x = np.asarray((rng.random(shape) < rare) * rng.integers(1, 256, shape), np.uint8)
        assert_same_values(h.reduce("max", x.view(bool), axes), np.asarray(x.any(axes)))
        assert_same_values(h.reduce("min", np.asarray(x == 0), axes), np.asarray(~x.any(axes)))


@pytest.mark.parametrize("rank", RANKS)
def test_every_subset_of_axes_on_any_layout(h: Handle, rng: Generator, rank: int) -> None:
    for axes in subsets(rank):
        x, keepdims = any_bits(rng, random_shape(rng, rank, 1000), "int32"), rng.random() < 0.5
        expected = np.asarray(x.sum(axes, np.int32, keepdims=keepdims))
        spelt = [axis - rank * rng.integers(2) for axis in rng.permutation(axes)]
        out = Scattered(h, rng, np.asarray(~expected))
        h.reduce("sum", Scattered(h, rng, x).array, spelt, keepdims, out=out.array)
        assert_same_values(out.read(), expected)


def pairwise(x: Array, axes: Axes) -> Array:
    """Neighbours are added in pairs, in the row-major order of the reduced axes."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.transpose(*kept, *axes).reshape(*(x.shape[axis] for axis in kept), -1)
    while rows.shape[-1] > 1:
        rows = np.concatenate([rows, np.zeros_like(rows[..., : rows.shape[-1] % 2])], -1)
        rows = rows[..., ::2] + rows[..., 1::2]
    return rows[..., 0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_sums_follow_one_order_on_any_layout(tuned: Handle, rng: Generator, dtype: str) -> None:
    working = np.promote_types(dtype, np.float32)
    for shape, axes in PROBLEMS + [(random_shape(rng, 6, 9000), (0, 2, 3, 5)) for _ in range(9)]:
        x = normal(rng, shape, dtype)
        for given in (x, Scattered(tuned, rng, x).array):
            y = fetch(tuned.reduce("sum", given, axes[::-1], dtype=working))
            assert_same_values(y, pairwise(x.astype(working), axes))


@every_mode
@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_tuned_back_ends_give_the_same_bits(
    tuned: Handle, plain: Handle, rng: Generator, mode: str, dtype: str
) -> None:
    for shape, axes in PROBLEMS:
        x = operand(rng, mode, shape, dtype)
        assert_same_values(tuned.reduce(mode, x, axes), plain.reduce(mode, x, axes))


def test_a_long_sum_does_not_depend_on_the_threads() -> None:
    x = np.arange(2**22, dtype=np.float32) - np.float32(2**21 - 0.5)
    for threads in (1, 2, 3, 7):
        assert_same_values(Handle(threads=threads).reduce("sum", x), pairwise(x, (0,)))


@every_mode
@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(h: Handle, mode: str, dtype: str) -> None:
    values = special_values(dtype)
    with np.errstate(invalid="ignore"):
        values = values[~np.isfinite(values) | np.isin(np.abs(values.astype(float)), [0, 1, 3])]
    pairs = np.array(list(itertools.product(values, repeat=2)), dtype)
    for x in (pairs, pairs.repeat([40, 1], 1)):
        assert_reduced(h.reduce(mode, x, 1), mode, x, (1,))
        assert_reduced(h.reduce(mode, x.T.copy(), 0), mode, x, (1,))


@pytest.mark.parametrize("dtype", FLOATS)
def test_negative_zero_is_below_zero(h: Handle, dtype: str) -> None:
    zeros = np.where(np.eye(37), -0.0, 0.0).astype(dtype)
    for x, axis in itertools.product((zeros, -zeros), (0, 1)):
        assert_same_values(h.reduce("min", x, axis), np.full(37, -0.0, dtype))
        assert_same_values(h.reduce("max", x, axis), np.full(37, 0.0, dtype))


@pytest.mark.parametrize(
    ("mode", "of_floats", "of_int8"),
    [
        ("sum", 0, 0),
        ("sum_sqr", 0, 0),
        ("mean", np.nan, 0),
        ("product", 1, 1),
        ("min", np.inf, 127),
        ("max", -np.inf, -128),
        ("logsumexp", -np.inf, None),
    ],
)
def test_over_nothing(h: Handle, mode: str, of_floats: float, of_int8: int | None) -> None:
    for dtype, value in [*((dtype, of_floats) for dtype in FLOATS), ("int8", of_int8)]:
        if value is not None:
            x = np.empty((3, 0, 2), dtype)
            assert_same_values(h.reduce(mode, x, (1, 2)), np.full(3, value, dtype))
            assert h.reduce(mode, x, 0, True).shape == (1, 0, 2)


def test_the_output_has_its_own_dtype(h: Handle) -> None:
    x = np.full(5000, 60000, np.float16)
    assert h.reduce("sum", x) == np.inf
    assert h.reduce("mean", x) == 60000
    assert h.reduce("sum", x, dtype=np.int16) == 32767
    assert h.reduce("sum", x, out=np.empty((), np.float64)) == 3e8
    assert h.reduce("sum", np.array([2**24, 1], np.float32), dtype="float64") == 2**24 + 1


def test_matches_pytorch(h: Handle, rng: Generator) -> None:
    x = normal(rng, (5, 6, 7))
    functions = {"mean": torch.mean, "max": torch.amax, "logsumexp": torch.logsumexp}
    for (mode, function), axes in itertools.product(functions.items(), (None, -1, (0, 2))):
        expected = function(torch.from_numpy(x), (0, 1, 2) if axes is None else axes, True)
        np.testing.assert_allclose(h.reduce(mode, x, axes, True), expected, atol=1e-5, strict=True)
