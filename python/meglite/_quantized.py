"""Quantised tensors and their types."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import numpy.typing as npt

from meglite import _arguments
from meglite._error import Error, Status
from meglite._layout import QUANTIZED, TO_NUMPY, Format
from meglite._libraries import dtype_of

StorageT = TypeVar("StorageT")


@dataclass(frozen=True, init=False)
class QuantizedType:
    """The `dtype` of a `Quantized` tensor: stored as int8, uint8 or int32."""

    storage: np.dtype[Any]
    scale: float
    zero_point: int

    def __init__(self, storage: npt.DTypeLike, scale: float, zero_point: int = 0) -> None:
        stored = _arguments.dtype("QuantizedType: storage", storage)
        checked = quantized_format("QuantizedType", stored, scale, zero_point)
        object.__setattr__(self, "storage", TO_NUMPY[stored])
        object.__setattr__(self, "scale", checked.scale)
        object.__setattr__(self, "zero_point", checked.zero_point)


@dataclass(frozen=True, eq=False)
class Quantized(Generic[StorageT]):
    """An array of int8, uint8 or int32 that stands for `scale * (array - zero_point)`."""

    array: StorageT
    scale: float
    zero_point: int = 0

    @property
    def dtype(self) -> QuantizedType:
        """What to pass as `dtype` for another tensor like this one."""
        return QuantizedType(dtype_of("Quantized: array", self.array), self.scale, self.zero_point)


def quantized_format(label: str, stored: int, scale: object, zero_point: object) -> Format:
    """The C library checks the ranges of the scale and the zero point."""
    if stored not in QUANTIZED:
        message = f"{label} is stored as {TO_NUMPY[stored]}, not as int8, uint8 or int32"
        raise Error(message, Status.UNSUPPORTED)
    return Format(
        QUANTIZED[stored],
        _arguments.real(f"{label}'s scale", scale),
        _arguments.integer(f"{label}'s zero point", zero_point),
    )


def requested_format(label: str, dtype: object) -> Format:
    """What a `dtype` argument asks of a result."""
    if isinstance(dtype, QuantizedType):
        stored = _arguments.dtype(label, dtype.storage)
        return Format(QUANTIZED[stored], dtype.scale, dtype.zero_point)
    return Format(_arguments.dtype(label, dtype))
