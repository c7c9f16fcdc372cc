"""Element types and layouts, as NumPy, DLPack and the C library each write them."""

import ctypes
import functools
import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from meglite import _abi
from meglite._error import Error, Status

Device = tuple[int, int]  # DLPack's type and ordinal
CPU: Device = (_abi.DEVICE_CPU, 0)

_DL_INT, _DL_UINT, _DL_FLOAT, _DL_BFLOAT, _DL_BOOL = 0, 1, 2, 4, 6
_TYPES: tuple[tuple[int, type, int], ...] = (  # meg_dtype, NumPy's type, DLPack's code
    (1, np.float32, _DL_FLOAT),
    (2, np.float16, _DL_FLOAT),
    (3, ml_dtypes.bfloat16, _DL_BFLOAT),
    (4, np.float64, _DL_FLOAT),
    (5, np.int8, _DL_INT),
    (6, np.int16, _DL_INT),
    (7, np.int32, _DL_INT),
    (8, np.int64, _DL_INT),
    (9, np.uint8, _DL_UINT),
    (10, np.uint16, _DL_UINT),
    (11, np.uint32, _DL_UINT),
    (12, np.uint64, _DL_UINT),
    (13, np.bool_, _DL_BOOL),
)
TO_NUMPY: dict[int, np.dtype[Any]] = {dtype: np.dtype(scalar) for dtype, scalar, _ in _TYPES}
FROM_NUMPY = {numpy: dtype for dtype, numpy in TO_NUMPY.items()}
TO_DLPACK = {dtype: (code, 8 * TO_NUMPY[dtype].itemsize, 1) for dtype, _, code in _TYPES}
FROM_DLPACK = {dlpack: dtype for dtype, dlpack in TO_DLPACK.items()}
BYTE = FROM_NUMPY[np.dtype(np.uint8)]

# The quantised dtype that is stored as each plain one, and the reverse.
QUANTIZED = {FROM_NUMPY[np.dtype(name)]: 14 + i for i, name in enumerate(("i1", "u1", "i4"))}
STORED = {quantized: stored for stored, quantized in QUANTIZED.items()}


class Format(NamedTuple):
    """A dtype, with what a quantised one needs."""

    dtype: int
    scale: float = 1.0
    zero_point: int = 0

    @classmethod
    def of(cls, tensor: _abi.Tensor) -> "Format":
        return cls(tensor.dtype, tensor.scale, tensor.zero_point)

    @property
    def stored(self) -> "Format":
        return Format(STORED.get(self.dtype, self.dtype))

    def apply(self, tensor: _abi.Tensor) -> None:
        tensor.dtype, tensor.scale, tensor.zero_point = self

    def __str__(self) -> str:
        if self.dtype not in STORED:
            return str(TO_NUMPY[self.dtype])
        return f"{self.stored} with scale {self.scale} and zero point {self.zero_point}"


class Layout(NamedTuple):
    """All of a tensor but its address. Strides count elements, and `dtype` is the stored one."""

    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    device: Device
    quantized: Format | None = None

    @classmethod
    def dense(cls, dtype: int, shape: tuple[int, ...], device: Device) -> "Layout":
        return cls(
            dtype, shape, tuple(math.prod(shape[d + 1 :]) for d in range(len(shape))), device
        )

    @classmethod
    def of(cls, tensor: _abi.Tensor) -> "Layout":
        shape, strides = tensor.shape[: tensor.rank], tensor.strides[: tensor.rank]
        device = (tensor.device_type, tensor.device_id)
        dtype = STORED.get(tensor.dtype, tensor.dtype)
        quantized = None if dtype == tensor.dtype else Format.of(tensor)
        return cls(dtype, tuple(shape), tuple(strides), device, quantized)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * TO_NUMPY[self.dtype].itemsize

    def tensor(self, label: str) -> _abi.Tensor:
        rank = len(self.shape)
        if rank > _abi.MAX_RANK:
            raise Error(f"{label} has rank {rank}, outside 0 to {_abi.MAX_RANK}")
        dtype, scale, zero_point = self.quantized or Format(self.dtype)
        return _abi.Tensor(
            dtype, None, *self.device, rank, zero_point, scale, (*self.shape,), self.strides
        )


# An operand's layout, its address, and whatever keeps that address valid.
View = tuple[Layout, int, Any]


_pointer_at = ctypes.c_size_t.from_address


def address_of(array: np.ndarray[Any, Any]) -> int:
    """`PyArray_DATA`: the first field after the object's header. `array.ctypes.data` takes 1 µs."""
    return _pointer_at(id(array) + object.__basicsize__).value


@functools.lru_cache(maxsize=1024)
def from_byte_strides(
    label: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    device: Device,
) -> Layout:
    """The layout of a NumPy or CuPy array."""
    if dtype not in FROM_NUMPY:
        raise Error(f"{label} has unsupported dtype {dtype}", Status.UNSUPPORTED)
    size = dtype.itemsize
    if all(shape) and any(
        n > 1 and stride % size for n, stride in zip(shape, strides, strict=True)
    ):
        raise Error(f"{label} has strides of {strides} bytes, not aligned for dtype {dtype}")
    return Layout(FROM_NUMPY[dtype], shape, tuple(stride // size for stride in strides), device)
