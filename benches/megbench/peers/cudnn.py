"""cuDNN, called directly in the copy of the library that PyTorch loads."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from ctypes import byref, c_void_p

import torch

from megbench.contender import Call, Case, Peer, Tensor

_DTYPES = {"f32": 0, "f64": 1, "f16": 2, "bf16": 9}
_REDUCTIONS = {"sum": 0, "max": 3, "mean": 5}
_OPERATIONS = {"add": 0, "mul": 1}
_PROPAGATE_NAN = 1
_NO_INDICES = _32_BIT_INDICES = 0
_ACCURATE = 1  # "fast" omits the maximum, and overflows
_INSTANCE, _CHANNEL = 0, 1


def softmax_peers(function: str) -> list[Peer]:
    """Both of cuDNN's modes, as each is the faster on some shapes. Only one takes an inner axis."""
    return [
        Peer("cuDNN by channel", functools.partial(_softmax, function, _CHANNEL), ("gpu",)),
        Peer(
            "cuDNN by instance",
            functools.partial(_softmax, function, _INSTANCE),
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


class _Descriptor:
    """Owns one, and passes for it as an argument."""

    def __init__(self, kind: str, setter: str, *fields: object) -> None:
        self._as_parameter_ = c_void_p()
        _call(f"cudnnCreate{kind}Descriptor", byref(self._as_parameter_))
        weakref.finalize(self, _call, f"cudnnDestroy{kind}Descriptor", self._as_parameter_)
        _call(f"cudnnSet{setter}", self, *fields)


class _Address:
    """Passes for a tensor's address, and keeps it valid."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._as_parameter_ = tensor, c_void_p(tensor.data_ptr())


def _operand(case: Case, tensor: Tensor) -> tuple[_Descriptor, _Address]:
    """A tensor of rank 4 or less, which gets trailing axes of extent 1."""
    if tensor.numel() >= 2**31:
        raise RuntimeError("its descriptors refuse 2^31 elements")
    ones = (1,) * (4 - tensor.ndim)
    fields = (_DTYPES[case.workload.dtype], *tensor.shape, *ones, *tensor.stride(), *ones)
    return _Descriptor("Tensor", "Tensor4dDescriptorEx", *fields), _Address(tensor)


def _factor(case: Case, value: float) -> object:
    return byref((ctypes.c_double if case.workload.dtype == "f64" else ctypes.c_float)(value))


def _arithmetic(case: Case) -> int:
    return _DTYPES["f64" if case.workload.dtype == "f64" else "f32"]


def _bind(function: str, case: Case, arguments: Sequence[object], result: Tensor) -> Call:
    """Every function here ends with a factor for the output's old values, and the output."""
    handle = _handle(torch.cuda.current_stream().cuda_stream)
    arguments = (handle, *arguments, _factor(case, 0), *_operand(case, result))

    def call() -> list[Tensor]:
        _call(function, *arguments)
        return case.outputs

    return call


def _softmax(function: str, mode: int, case: Case) -> Call:
    shape = case.workload.collapsed
    inputs = [part for tensor in case.inputs for part in _operand(case, tensor.view(shape))]
    arguments = (_ACCURATE, mode, _factor(case, 1), *inputs)
    return _bind(function, case, arguments, case.outputs[0].view(shape))


def reduce(case: Case) -> Call:
    outer, length, inner = case.workload.collapsed
    x, y = case.inputs[0].view(outer, length, inner), case.outputs[0].view(outer, 1, inner)
    mode = _REDUCTIONS[case.workload.options["mode"]]
    fields = (mode, _arithmetic(case), _PROPAGATE_NAN, _NO_INDICES, _32_BIT_INDICES)
    how = _Descriptor("ReduceTensor", "ReduceTensorDescriptor", *fields)
    source, size = _operand(case, x), ctypes.c_size_t()
    handle = _handle(torch.cuda.current_stream().cuda_stream)
    _call(
        "cudnnGetReductionWorkspaceSize", handle, how, source[0], _operand(case, y)[0], byref(size)
    )
    scratch = torch.empty(size.value, dtype=torch.uint8, device="cuda")
    memory = (None, ctypes.c_size_t(0), _Address(scratch), size)
    return _bind("cudnnReduceTensor", case, (how, *memory, _factor(case, 1), *source), y)


def op_tensor(case: Case) -> Call:
    x, row, y = (tensor.view(-1, tensor.shape[-1]) for tensor in case.inputs + case.outputs)
    fields = (_OPERATIONS[case.workload.options["mode"]], _arithmetic(case), _PROPAGATE_NAN)
    how, one = _Descriptor("OpTensor", "OpTensorDescriptor", *fields), _factor(case, 1)
    return _bind(
        "cudnnOpTensor", case, (how, one, *_operand(case, x), one, *_operand(case, row)), y
    )


def transform(case: Case) -> Call:
    (x,), (y,) = case.inputs, case.outputs
    return _bind("cudnnTransformTensor", case, (_factor(case, 1), *_operand(case, x)), y)
