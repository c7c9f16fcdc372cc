"""cuDNN's softmax, called directly in the copy of the library that PyTorch loads."""

import ctypes
import functools
import weakref
from ctypes import byref, c_void_p

import torch

from megbench.contender import Call, Case, Peer, Tensor

_DTYPES = {"f32": 0, "f64": 1, "f16": 2, "bf16": 9}
_NCHW = 0
_ACCURATE = 1  # "fast" omits the maximum, and overflows
_INSTANCE, _CHANNEL = 0, 1


def peers(function: str) -> list[Peer]:
    """Both of cuDNN's modes, as each is the faster on some shapes. Only one takes an inner axis."""
    return [
        Peer("cuDNN by channel", functools.partial(_bind, function, _CHANNEL), ("gpu",)),
        Peer(
            "cuDNN by instance",
            functools.partial(_bind, function, _INSTANCE),
            ("gpu",),
            suits=lambda workload: workload.collapsed[2] == 1,
        ),
    ]


@functools.cache
def _library() -> ctypes.CDLL:
    if not torch.backends.cudnn.version():
        raise RuntimeError("this PyTorch has no cuDNN")
    library = ctypes.CDLL("libcudnn.so.9")
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name}: {_library().cudnnGetErrorString(status).decode()}")


@functools.cache
def _handle(stream: int) -> c_void_p:
    handle = c_void_p()
    _call("cudnnCreate", byref(handle))
    _call("cudnnSetStream", handle, c_void_p(stream))
    return handle


def _bind(function: str, mode: int, case: Case) -> Call:
    if case.inputs[0].numel() >= 2**31:
        raise RuntimeError("its descriptors refuse 2^31 elements")
    handle, descriptor = _handle(torch.cuda.current_stream().cuda_stream), c_void_p()
    dtype = case.workload.dtype
    _call("cudnnCreateTensorDescriptor", byref(descriptor))
    _call(
        "cudnnSetTensor4dDescriptor", descriptor, _NCHW, _DTYPES[dtype], *case.workload.collapsed, 1
    )

    def described(tensors: list[Tensor]) -> list[c_void_p]:
        return [part for tensor in tensors for part in (descriptor, c_void_p(tensor.data_ptr()))]

    scalar = ctypes.c_double if dtype == "f64" else ctypes.c_float
    arguments = (
        byref(scalar(1)),
        *described(case.inputs),
        byref(scalar(0)),
        *described(case.outputs),
    )

    def call() -> list[Tensor]:
        _call(function, handle, _ACCURATE, mode, *arguments)
        return case.outputs

    weakref.finalize(call, _call, "cudnnDestroyTensorDescriptor", descriptor)
    return call
