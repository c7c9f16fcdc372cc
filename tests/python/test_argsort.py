"""Argsort and its gradient against NumPy and PyTorch, on every back end."""

import numpy as np
import pytest
import torch
from numpy.random import Generator

from meglite import Handle
from support import (
    FLOATS,
    INTEGERS,
    PROBLEMS,
    VIEWS,
    Array,
    assert_same_bits,
    exact_argsort,
    normal,
)

both_ways = pytest.mark.parametrize("descending", [False, True], ids=["up", "down"])

# Bit patterns that are signalling NaNs raise NumPy's flag when the reference widens them.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")


def hard_keys(rng: Generator, shape: tuple[int, ...], dtype: str) -> Array:
    """Arbitrary bit patterns, of which half are replaced by a few extremes to make ties."""
    size = np.dtype(dtype).itemsize
    x = rng.integers(0, 256**size, shape, f"u{size}").view(dtype)
    if dtype in FLOATS:
        extremes = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0], dtype)
    else:
        extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    return np.where(rng.random(shape) < 0.5, x, rng.choice(extremes, shape))


def assert_sorts(h: Handle, x: Array, axis: int, descending: bool, index_dtype: str) -> None:
    values, indices = h.argsort(x, axis, descending, index_dtype)
    expected_values, expected_indices = exact_argsort(x, axis, descending)
    assert_same_bits(indices, expected_indices.astype(index_dtype))
    assert_same_bits(values, expected_values)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize(("shape", "axis"), PROBLEMS, ids=str)
def test_matches_a_stable_numpy_sort(
    h: Handle, rng: Generator, shape: tuple[int, ...], axis: int, dtype: str
) -> None:
    x = hard_keys(rng, shape, dtype)
    assert_sorts(h, x, axis, False, "int64")
    assert_sorts(h, x, axis, True, "int32")


@both_ways
@pytest.mark.parametrize("length", [31, 1000, 70001])
def test_patterned_rows(h: Handle, length: int, descending: bool) -> None:
    ramp = np.arange(length, dtype=np.float32)
    x = np.stack([ramp, -ramp, 0 * ramp, ramp % 3, np.abs(ramp - length // 2)])
    assert_sorts(h, x, -1, descending, "int32")


@both_ways
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("view", VIEWS)
def test_views(h: Handle, rng: Generator, view: str, axis: int, descending: bool) -> None:
    assert_sorts(h, VIEWS[view](hard_keys(rng, (6, 10, 14), "float32")), axis, descending, "int64")


@both_ways
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_matches_pytorch_and_its_autograd(
    h: Handle, rng: Generator, axis: int, descending: bool
) -> None:
    x, dy = normal(rng, (7, 130, 33)).round(), normal(rng, (7, 130, 33))
    leaf = torch.tensor(x, requires_grad=True)
    expected = torch.sort(leaf, dim=axis, descending=descending, stable=True)
    expected.values.backward(torch.from_numpy(dy))
    values, indices = h.argsort(x, axis=axis, descending=descending)
    assert_same_bits(values, expected.values.detach().numpy())
    assert_same_bits(indices, expected.indices.numpy())
    assert_same_bits(h.argsort_backward(dy, indices, x.shape[axis], axis=axis), leaf.grad.numpy())


@pytest.mark.parametrize("dtype", [*FLOATS, "int8"])
@pytest.mark.parametrize(("shape", "axis"), PROBLEMS, ids=str)
def test_backward_scatters_a_prefix(
    h: Handle, rng: Generator, shape: tuple[int, ...], axis: int, dtype: str
) -> None:
    n = shape[axis]
    order = np.argsort(rng.random(shape), axis)
    for k, index_dtype in ((n, "int32"), (n // 3, "int64")):
        indices = order.take(np.arange(k), axis).astype(index_dtype)
        dy = normal(rng, indices.shape, dtype)
        expected = np.zeros(shape, dtype)
        np.put_along_axis(expected, indices, dy, axis)
        assert_same_bits(h.argsort_backward(dy, indices, n, axis), expected)


def test_backward_skips_padding(h: Handle) -> None:
    dx = h.argsort_backward(np.array([1.0, 2.0, 3.0]), np.array([3, -1, 0]), 4)
    assert dx.tolist() == [3, 0, 0, 1]


def test_fills_either_or_both_outputs(h: Handle, rng: Generator) -> None:
    x = normal(rng, (5, 70))
    expected_values, expected_indices = exact_argsort(x, -1)
    for give_values, give_indices in ((True, True), (True, False), (False, True)):
        out = (
            np.zeros((70, 5), np.float32).T if give_values else None,
            np.zeros((5, 70), np.int32)[:, ::-1] if give_indices else None,
        )
        values, indices = h.argsort(x, out=out)
        assert (values is out[0], indices is out[1]) == (give_values, give_indices)
        np.testing.assert_array_equal(values, expected_values)
        np.testing.assert_array_equal(indices, expected_indices)


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0)], ids=str)
def test_empty_arrays_succeed(h: Handle, shape: tuple[int, ...]) -> None:
    values, indices = h.argsort(np.empty(shape, np.float32))
    assert values.shape == indices.shape == shape
    assert_same_bits(h.argsort_backward(values, indices, 6), np.zeros((*shape[:-1], 6), np.float32))
