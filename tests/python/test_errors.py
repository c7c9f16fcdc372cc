"""Bad input gets an Error that names it, and leaves outputs untouched."""

import pickle
from typing import Any

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from meglite import Error, Handle, Status
from support import Array, refused

INVALID, UNSUPPORTED = Status.INVALID_ARGUMENT, Status.UNSUPPORTED
X = np.arange(6, dtype=np.float32).reshape(2, 3)
INDICES = np.array([[2, 0, 1], [0, 1, 2]])
GOOD: dict[str, dict[str, Any]] = {
    "softmax": {"x": X},
    "softmax_backward": {"y": X, "dy": X},
    "argsort": {"x": X},
    "argsort_backward": {"dy": X, "indices": INDICES, "n": 3},
}


def assert_refused(
    h: Handle, operator: str, bad: dict[str, Any], text: str, status: Status = INVALID
) -> None:
    out = np.full(X.shape, 7, np.float32)
    arguments = GOOD[operator] | {"out": (out, None) if operator == "argsort" else out} | bad
    with refused(text, status):
        getattr(h, operator)(**arguments)
    assert (out == 7).all()


@pytest.mark.parametrize("operator", GOOD)
@pytest.mark.parametrize("axis", [2, -3, 2**32, 2**32 - 1, -(2**64), 1.0, None, "1"])
def test_bad_axis(h: Handle, operator: str, axis: object) -> None:
    shown = axis if isinstance(axis, int) else f"is {axis!r}"
    assert_refused(h, operator, {"axis": axis}, f"{operator}: axis {shown}")


@pytest.mark.parametrize(
    ("operator", "bad", "text", "status"),
    [
        ("softmax", {"x": X.astype(np.int32)}, "dtype i32", UNSUPPORTED),
        ("softmax", {"x": X.astype(np.complex64)}, "dtype complex64", UNSUPPORTED),
        ("softmax", {"x": X.astype(object)}, "dtype object", UNSUPPORTED),
        ("softmax", {"x": X.astype(np.float64)}, "dtype f32", INVALID),
        ("softmax", {"x": X.T}, "out has shape [2, 3], not [3, 2]", INVALID),
        ("softmax", {"x": X.tolist()}, "x is a list", INVALID),
        ("softmax", {"x": None}, "x is a NoneType", INVALID),
        ("softmax", {"x": np.zeros(())}, "shape []", INVALID),
        ("softmax", {"x": np.zeros((1,) * 9)}, "rank 9", INVALID),
        ("softmax", {"x": np.ma.MaskedArray(X, X > 1)}, "masked array", UNSUPPORTED),
        ("softmax", {"scale": np.nan}, "scale nan", INVALID),
        ("softmax", {"scale": 1e39}, "scale 1e+39", INVALID),
        ("softmax", {"scale": 10**400}, "not finite", INVALID),
        ("softmax", {"scale": "2"}, "scale is '2'", INVALID),
        ("softmax", {"log": "no"}, "log is 'no'", INVALID),
        ("softmax", {"mask": X > 1}, "mask", UNSUPPORTED),
        ("softmax", {"engine": "fast"}, "engine is 'fast'", INVALID),
        ("softmax_backward", {"dy": X[:1]}, "dy has shape [1, 3]", INVALID),
        ("softmax_backward", {"dy": X.astype(np.float16)}, "dy has dtype f16", INVALID),
        ("argsort", {"x": X > 1}, "dtype bool", UNSUPPORTED),
        ("argsort", {"index_dtype": "int16"}, "dtype i16", UNSUPPORTED),
        ("argsort", {"index_dtype": "complex64"}, "complex64", UNSUPPORTED),
        ("argsort", {"index_dtype": "index"}, "index_dtype is 'index'", INVALID),
        ("argsort", {"out": X.copy()}, "a tuple of 2", INVALID),
        ("argsort_backward", {"n": 2}, "n is 2", INVALID),
        ("argsort_backward", {"n": -1}, "n is -1", INVALID),
        ("argsort_backward", {"n": 4}, "out has shape [2, 3], not [2, 4]", INVALID),
        ("argsort_backward", {"n": 2**62}, "overflows", INVALID),
        ("argsort_backward", {"n": 2**64 + 3}, f"n {2**64 + 3}", INVALID),
        ("argsort_backward", {"indices": X}, "dtype f32", UNSUPPORTED),
        ("argsort_backward", {"indices": INDICES + 1}, "index", Status.INDEX),
        ("argsort_backward", {"indices": INDICES - 2}, "index", Status.INDEX),
    ],
)
def test_bad_argument(
    h: Handle, operator: str, bad: dict[str, Any], text: str, status: Status
) -> None:
    assert_refused(h, operator, bad, text, status)
    assert h.softmax(np.zeros(2)).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("out", "text"),
    [
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "out is read-only"),
        (np.zeros((2, 3), np.dtype(np.float32).newbyteorder()), "byte order"),
        (np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3), "not aligned"),
        (as_strided(np.zeros(6, np.float32), (2, 3), (4, 4)), "overlaps itself"),
        (as_strided(np.zeros(6, np.float32), (2, 3), (0, 4)), "overlaps itself"),
    ],
)
def test_unwritable_out(h: Handle, out: Array, text: str) -> None:
    with refused(text):
        h.softmax(X, out=out)
    assert not out.any()


def test_overlap(h: Handle) -> None:
    store = np.arange(9, 0, -1)
    floats = store.astype(np.float32)
    with refused("overlaps x"):
        h.softmax(floats[:-1], out=floats[1:])
    with refused("overlaps x"):
        h.argsort(floats, out=(floats, None))
    with refused("overlaps"):
        h.argsort(store.copy(), out=(store, store))
    assert store.tolist() == floats.tolist() == list(range(9, 0, -1))


def test_a_repeated_call_is_checked_again(h: Handle) -> None:
    store = np.zeros(9, np.float32)
    h.softmax(store[:4], out=store[4:8])
    with refused("overlaps x"):
        h.softmax(store[:4], out=store[1:5])


def test_a_result_too_large_for_memory(h: Handle) -> None:
    with refused(f"{2**57} bytes", Status.OUT_OF_MEMORY):
        h.softmax(np.broadcast_to(np.float32(0), (2**45, 2**10)))


def test_cudnn_needs_a_cuda_handle(cpu: Handle) -> None:
    assert_refused(cpu, "softmax", {"engine": "cudnn"}, "needs a CUDA handle", UNSUPPORTED)


def test_an_error_can_cross_processes() -> None:
    copy = pickle.loads(pickle.dumps(Error("no index 9", Status.INDEX)))
    assert (str(copy), copy.status) == ("no index 9", Status.INDEX)
