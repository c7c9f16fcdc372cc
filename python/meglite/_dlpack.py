"""DLPack in both directions: reading a producer's capsule, and exporting our own memory."""

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

import numpy as np

from meglite import _abi, _driver
from meglite._error import Error, Status
from meglite._layout import CPU, FROM_DLPACK, TO_DLPACK, TO_NUMPY, Device, Layout, View, address_of

VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_PINNED_HOST, _MANAGED = 3, 13
_HOST_TYPES = (_abi.DEVICE_CPU, _PINNED_HOST)
CUDA_TYPES = (_abi.DEVICE_CUDA, _MANAGED)

_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("manager", c_void_p), ("deleter", _Deleter))
    major, flags = VERSION[0], 0
    used_name = b"used_dltensor"


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", _Deleter),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )
    used_name = b"used_dltensor_versioned"


_KINDS: dict[bytes, type[Legacy | Versioned]] = {
    b"dltensor": Legacy,
    b"dltensor_versioned": Versioned,
}
_get_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_name = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)
_get_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def contents(capsule: object) -> Legacy | Versioned:
    name = _get_name(capsule)
    if name not in _KINDS:
        raise BufferError(f"its capsule is named {name!r}")
    return _KINDS[name].from_address(_get_pointer(capsule, name))


class _Loan:
    """A tensor taken from its capsule, and given back when this object dies."""

    def __init__(self, managed: Legacy | Versioned) -> None:
        self._deleter, self._address = managed.deleter, ctypes.addressof(managed)

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


def consume(label: str, capsule: object, output: bool) -> View:
    managed = contents(capsule)
    if managed.major != VERSION[0]:
        raise Error(f"{label} uses DLPack {managed.major}, not {VERSION[0]}", Status.UNSUPPORTED)
    _set_name(capsule, managed.used_name)
    loan = _Loan(managed)
    if output and managed.flags & (_READ_ONLY | _IS_COPIED):
        raise Error(f"{label} is {'read-only' if managed.flags & _READ_ONLY else 'only a copy'}")
    tensor = managed.tensor
    return _layout_of(label, tensor), (tensor.data or 0) + tensor.byte_offset, loan


def _layout_of(label: str, tensor: DLTensor) -> Layout:
    element = (tensor.code, tensor.bits, tensor.lanes)
    if element not in FROM_DLPACK:
        raise Error(
            f"{label} has unsupported dtype: DLPack's (code, bits, lanes) are {element}",
            Status.UNSUPPORTED,
        )
    if tensor.device_type in _HOST_TYPES:
        device = CPU
    else:
        kind = tensor.device_type
        device = (_abi.DEVICE_CUDA if kind in CUDA_TYPES else kind, tensor.device_id)
    shape = tuple(tensor.shape[: tensor.ndim])
    if not tensor.strides:
        return Layout.dense(FROM_DLPACK[element], shape, device)
    return Layout(FROM_DLPACK[element], shape, tuple(tensor.strides[: tensor.ndim]), device)


class _DeviceBytes:
    """GPU memory that NumPy can hold and describe, but must never read."""

    def __init__(self, ordinal: int, size: int) -> None:
        address = _driver.gpu(ordinal).allocate(self, size)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, False),
        }


class DLPackArray:
    """A dense result for a producer that has no `from_dlpack`. Any DLPack consumer can take it.

    Its contents are complete, so every stream may use it at once, and it outlives its handle.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        if layout.device == CPU:
            memory = np.empty(layout.nbytes, np.uint8)
        else:
            memory = np.asarray(_DeviceBytes(layout.device[1], layout.nbytes))
        # NumPy makes the capsules, as its deleter is safe on any thread and during shutdown.
        self._carrier = memory.view(f"u{self.dtype.itemsize}").reshape(layout.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return TO_NUMPY[self._layout.dtype]

    def __dlpack_device__(self) -> Device:
        return self._layout.device

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Device | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self._layout.device):
            raise BufferError("a DLPackArray is exported only in place, on its own device")
        capsule = self._carrier.__dlpack__(max_version=max_version)
        tensor = contents(capsule).tensor
        tensor.device_type, tensor.device_id = self._layout.device
        tensor.code, tensor.bits, tensor.lanes = TO_DLPACK[self._layout.dtype]
        return capsule


def allocate(layout: Layout) -> tuple[DLPackArray, int]:
    array = DLPackArray(layout)
    return array, address_of(array._carrier)
