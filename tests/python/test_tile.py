"""Tile, repeat, their gradients and copy against NumPy and PyTorch, on every back end."""

import math
from collections.abc import Iterator

import numpy as np
import pytest
import torch
from numpy.random import Generator

from meglite import Handle
from support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    RANKS,
    Array,
    Scattered,
    any_bits,
    assert_same_bits,
    assert_within,
    fetch,
    normal,
    placed,
    random_shape,
)

Shape = tuple[int, ...]
both_kinds = pytest.mark.parametrize("kind", ["tile", "repeat"])

# Shapes and times: short and long runs, padding either way, and no copies or no elements.
PROBLEMS: list[tuple[Shape, Shape]] = [
    ((), ()),
    ((), (3, 2)),
    ((5,), (2, 1, 3)),
    ((4, 2, 3), (5,)),
    ((700, 1), (1, 7)),
    ((301, 2), (2, 9)),
    ((300, 3), (1, 16)),
    ((33, 130), (3, 2)),
    ((3,), (5001,)),
    ((2, 3), (0, 2)),
    ((2, 0), (3, 4)),
]


def copies(kind: str, x: Array, times: Shape) -> Array:
    if kind == "tile":
        return np.tile(x, times)
    y = np.array(x, ndmin=len(times))
    for axis, count in enumerate(times, y.ndim - len(times)):
        y = y.repeat(count, axis)
    return y


def summed(kind: str, dy: Array, shape: Shape, times: Shape) -> Array:
    """Adds each element to the one that it is a copy of."""
    dx = np.zeros(math.prod(shape), dy.dtype)
    np.add.at(dx, copies(kind, np.arange(dx.size).reshape(shape), times).ravel(), dy.ravel())
    return dx.reshape(shape)


def random_problems(rng: Generator) -> Iterator[tuple[Shape, Shape]]:
    for rank in RANKS:
        for count in (rank, *rng.integers(0, 9, 3)):
            yield random_shape(rng, rank, 200), random_shape(rng, count, 60)
    yield (2,) * 8, (2,) * 8  # 16 dimensions, none of which merge


@both_kinds
@pytest.mark.parametrize("dtype", DTYPES)
def test_copies_keep_their_bits(h: Handle, rng: Generator, kind: str, dtype: str) -> None:
    for shape, times in PROBLEMS:
        x = any_bits(rng, shape, dtype)
        assert_same_bits(getattr(h, kind)(x, times), copies(kind, x, times))


@both_kinds
def test_the_gradient_is_the_adjoint_on_any_layout(h: Handle, rng: Generator, kind: str) -> None:
    for shape, times in random_problems(rng):
        x = np.asarray(rng.integers(-99, 99, shape, np.int32))
        y = copies(kind, x, times)
        dy = np.asarray(rng.integers(-99, 99, y.shape, np.int32))
        y_out, dx_out = Scattered(h, rng, ~y), Scattered(h, rng, x)
        getattr(h, kind)(Scattered(h, rng, x).array, times, out=y_out.array)
        getattr(h, f"{kind}_backward")(Scattered(h, rng, dy).array, shape, times, out=dx_out.array)
        assert_same_bits(y_out.read(), y)
        assert_same_bits(dx_out.read(), summed(kind, dy, shape, times))
        assert (y * dy).sum() == (x * dx_out.read()).sum()


@both_kinds
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_the_gradient_sums_the_copies(h: Handle, rng: Generator, kind: str, dtype: str) -> None:
    for shape, times in PROBLEMS:
        large = copies(kind, np.zeros(shape), times).shape
        dy = (normal if dtype in FLOATS else any_bits)(rng, large, dtype)
        dx = getattr(h, f"{kind}_backward")(dy, shape, times)
        assert dx.dtype == dtype
        if dtype in FLOATS:
            exact, size = (summed(kind, v.astype(float), shape, times) for v in (dy, np.abs(dy)))
            assert_within(dx, exact, size * 2.0**-17)
        else:
            assert_same_bits(dx, summed(kind, dy, shape, times))


def test_matches_pytorch_and_its_autograd(h: Handle, rng: Generator) -> None:
    x, dy = normal(rng, (4, 5), "float64"), normal(rng, (8, 15), "float64")
    leaf = torch.tensor(x, requires_grad=True)
    for forward, backward, expected in (
        (h.tile, h.tile_backward, leaf.tile(2, 3)),
        (h.repeat, h.repeat_backward, leaf.repeat_interleave(2, 0).repeat_interleave(3, 1)),
    ):
        (dx,) = torch.autograd.grad(expected, leaf, torch.from_numpy(dy))
        assert_same_bits(forward(x, (2, 3)), expected.detach().numpy())
        np.testing.assert_allclose(backward(dy, leaf.shape, (2, 3)), dx.numpy(), atol=1e-13)


@pytest.mark.parametrize("two", [2, np.int8(2), np.array(2), [2], np.array([1, 2]), range(2, 3)])
def test_an_integer_is_for_the_last_axis(h: Handle, two: int) -> None:
    assert h.tile(np.array([[1, 2]]), two).tolist() == [[1, 2, 1, 2]]
    assert h.repeat(np.array([[1, 2]]), two).tolist() == [[1, 1, 2, 2]]
    assert h.tile_backward(np.array([1, 2, 3, 4]), 2, 2).tolist() == [4, 6]
    assert h.repeat_backward(np.array([1, 2, 3, 4]), 2, 2).tolist() == [3, 7]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_copy_takes_any_layout_to_any_other(h: Handle, rng: Generator, dtype: str) -> None:
    shapes = [random_shape(rng, rank, 3000) for rank in RANKS for _ in range(4)]
    for shape in [*shapes, (0, 3), (2, 0, 1)]:
        stored = any_bits(rng, tuple(n if rng.random() < 0.8 else 1 for n in shape), dtype)
        x, expected = (
            np.broadcast_to(Scattered(h, rng, stored).array, shape),
            np.broadcast_to(stored, shape),
        )
        out = Scattered(h, rng, any_bits(rng, shape, dtype))
        assert h.copy(x, out=out.array) is out.array
        assert_same_bits(out.read(), expected)
        assert_same_bits(fetch(h.copy(x)), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_copy_transposes(h: Handle, rng: Generator, dtype: str) -> None:
    for shape in [(1, 256, 512), (1, 131, 257), (3, 70, 33), (2, 1000, 3), (2, 3, 1000)]:
        x = any_bits(rng, shape, dtype)
        y = fetch(h.copy(placed(h, x).transpose(0, 2, 1)))
        assert y.flags.c_contiguous
        assert_same_bits(y, x.transpose(0, 2, 1))
