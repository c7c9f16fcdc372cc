"""Elemwise against NumPy and PyTorch, on every back end."""

import functools
from typing import Any

import numpy as np
import pytest
import torch
from numpy.random import Generator

import meglite
from elemwise_references import (
    CLOSE,
    ON_BOOL,
    ON_FLOATS,
    ON_INTEGERS,
    OUTSIDE_THE_SAME_BITS,
    REFERENCES,
    arity,
)
from meglite import Handle, Status
from support import (
    DTYPES,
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
    noting,
    random_shape,
    refused,
    special_values,
)

# The most error of any mode, as a share of the result. The C tests hold each mode to its own.
TOLERANCE = 8 * 2.0**-23


def modes_of(dtype: str) -> list[str]:
    return sorted(ON_FLOATS if dtype in FLOATS else ON_INTEGERS if dtype in INTEGERS else ON_BOOL)


@functools.cache
def columns(count: int, dtype: str) -> list[Array]:
    """Every combination of special values, then arbitrary bits and ordinary numbers."""
    rng = np.random.default_rng(count)
    ordinary = functools.partial(normal, rng, (1500,), "float64")
    return [
        np.concatenate(
            [
                special.ravel(),
                any_bits(rng, (1500,), dtype),
                (ordinary() if dtype in FLOATS else ordinary().astype(int)).astype(dtype),
            ]
        )
        for special in np.meshgrid(*[special_values(dtype)] * count)
    ]


@functools.cache
def inputs_for(mode: str, dtype: str) -> list[Array]:
    first, *others = columns(arity(mode), dtype)
    with np.errstate(all="ignore"):
        if mode == "where":
            first = np.random.default_rng(0).integers(0, 3, first.shape, np.uint8).view(bool)
        elif mode in ("sigmoid_grad", "tanh_grad"):  # of a forward output
            first = CLOSE[mode.removesuffix("_grad")](first.astype(float)).astype(dtype)
        elif mode in ("silu_grad", "gelu_grad"):  # a huge dy would magnify a slope's underflow
            others = [np.clip(others[0].astype(float), -9, 9).astype(dtype)]
    return [first, *others]


def assert_right(y: Array, mode: str, inputs: list[Array]) -> None:
    dtype = inputs[-1].dtype
    close = mode in CLOSE and dtype.name in FLOATS
    working = float if close else np.float32 if dtype.name in FLOATS[:3] else dtype
    with np.errstate(all="ignore"):
        wide = [x.view(np.uint8) != 0 if x.dtype == bool else x.astype(working) for x in inputs]
        if dtype.name == "bool" and mode in ("min", "max"):
            mode = "and" if mode == "min" else "or"
        exact = np.asarray(REFERENCES[mode](*wide))
        if not close:
            if mode == "where" and dtype.name == "bool":  # it moves bytes
                y = y.view(np.uint8) != 0
            return assert_same_values(y, exact if exact.dtype == bool else exact.astype(dtype))
        exact = exact.astype(float)
        size = np.abs(exact)
        if mode == "log_sum_exp":  # its terms may cancel
            size += 1
        if mode in ("silu_grad", "gelu_grad"):  # the slope passes through 0
            size += np.abs(wide[1]) * np.where((wide[0] > -2) & (wide[0] < 0), 1, 2.0**-126)
    assert y.dtype == dtype
    return assert_within(y, exact, (size + 2.0**-126) * TOLERANCE)


def test_every_mode_has_a_reference() -> None:
    assert sorted(meglite.elemwise_modes()) == sorted(REFERENCES)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_mode_matches_numpy(h: Handle, dtype: str) -> None:
    for mode in modes_of(dtype):
        with noting(mode):
            inputs = inputs_for(mode, dtype)
            assert_right(h.elemwise(mode, *inputs), mode, inputs)


@pytest.mark.parametrize("dtype", DTYPES)
def test_other_modes_are_unsupported(h: Handle, dtype: str) -> None:
    for mode in REFERENCES.keys() - modes_of(dtype):
        with refused("unsupported dtype", Status.UNSUPPORTED):
            h.elemwise(mode, *[np.ones(2, dtype)] * arity(mode))


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_tuned_back_ends_give_the_same_bits(tuned: Handle, plain: Handle, dtype: str) -> None:
    for mode in sorted(ON_FLOATS - OUTSIDE_THE_SAME_BITS):
        with noting(mode):
            inputs = columns(2, dtype) if mode.endswith("_grad") else inputs_for(mode, dtype)
            assert_same_values(tuned.elemwise(mode, *inputs), plain.elemwise(mode, *inputs))


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 13), ("float64", 30)])
def test_mul_add_is_fused(h: Handle, dtype: str, bits: int) -> None:
    small = np.full(37, 2.0**-bits, dtype)
    assert_same_values(h.elemwise("mul_add", 1 + small, 1 - small, -1), -small * small)


@pytest.mark.parametrize("name", ["relu", "sigmoid", "tanh", "silu", "gelu"])
def test_gradients_match_finite_differences_and_pytorch(
    h: Handle, rng: Generator, name: str
) -> None:
    x, dy, step = normal(rng, (300,), "float64"), normal(rng, (300,), "float64"), 1e-6
    y = h.elemwise(name, x)
    dx = h.elemwise(f"{name}_grad", y if name in ("sigmoid", "tanh") else x, dy)
    slope = (h.elemwise(name, x + step) - h.elemwise(name, x - step)) / (2 * step)
    np.testing.assert_allclose(dx, slope * dy, atol=1e-7)
    leaf = torch.tensor(x, requires_grad=True)
    expected = getattr(torch.nn.functional, name)(leaf)
    expected.backward(torch.from_numpy(dy))
    np.testing.assert_allclose(y, expected.detach().numpy(), atol=1e-13)
    np.testing.assert_allclose(dx, leaf.grad.numpy(), atol=1e-13)


@pytest.mark.parametrize(
    ("mode", "dtype"),
    [
        ("negate", "int8"),
        ("sub", "float32"),
        ("lt", "float16"),
        ("where", "int64"),
        ("clip", "float32"),
    ],
)
def test_broadcasting_on_any_layout(h: Handle, rng: Generator, mode: str, dtype: str) -> None:
    for rank in [*RANKS] * 4:
        shape = random_shape(rng, rank, 3000)
        inputs = []
        for i in range(arity(mode)):
            own = [n if rng.random() < 0.7 else 1 for n in shape[rng.integers(rank // 2 + 1) :]]
            inputs.append(any_bits(rng, tuple(own), "bool" if (mode, i) == ("where", 0) else dtype))
        views = [Scattered(h, rng, x).array for x in inputs]
        y = fetch(h.elemwise(mode, *views))
        assert_right(y, mode, inputs)
        out = Scattered(h, rng, np.zeros_like(y))
        h.elemwise(mode, *views, out=out.array)
        assert_right(out.read(), mode, inputs)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint32"])
@pytest.mark.parametrize("shape", [(700, 3), (65, 64), (130, 1031), (0, 2)], ids=str)
def test_scalar_row_and_column_broadcasts(
    h: Handle, rng: Generator, shape: tuple[int, int], dtype: str
) -> None:
    x = any_bits(rng, shape, dtype)
    for own in [(), (1, shape[1]), (shape[0], 1)]:
        other = any_bits(rng, own, dtype)
        for inputs in ([x, other], [other, x]):
            assert_right(h.elemwise("sub", *inputs), "sub", inputs)


def test_works_in_place(h: Handle, rng: Generator) -> None:
    x, row = normal(rng, (9, 301)), normal(rng, (301,))
    expected = np.square(row - x)
    assert h.elemwise("sub", row, x, out=x) is x
    assert_same_values(h.elemwise("mul", x, x, out=x), expected)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [
        ("float32", 0.1),
        ("float32", 2**70),
        ("float16", -np.inf),
        ("bfloat16", 3),
        ("float64", -0.0),
        ("int8", -128),
        ("uint64", 2**64 - 1),
        ("int16", True),
        ("bool", 1),
        ("float16", np.float16(2)),
    ],
)
def test_a_number_takes_the_other_dtype(h: Handle, dtype: str, number: Any) -> None:
    x, condition = np.ones(2, dtype), np.array([False, True])
    y = np.array([float(number) if dtype in FLOATS else number, 1], dtype)
    assert_same_values(h.elemwise("where", condition, x, number), y)
    assert_same_values(h.elemwise("where", True, number, x), y[[0, 0]])


def test_numbers_beside_a_pytorch_tensor(cpu: Handle) -> None:
    x = torch.tensor([1, 5], dtype=torch.bfloat16)
    assert cpu.elemwise("sub", 0.5, x).equal(0.5 - x)
    assert cpu.elemwise("clip", x, 2, 3).equal(x.clip(2, 3))
    assert cpu.elemwise("where", x > 2, np.int8(7), -1).equal(torch.tensor([-1, 7]).char())
