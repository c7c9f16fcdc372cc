"""megenginelite.h in ctypes."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from importlib import resources
from typing import Any

MAX_RANK = 8
MESSAGE_SIZE = 512
DEVICE_CPU, DEVICE_CUDA = 1, 2
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
BACKENDS = {"cpu": 0, "naive": 1, "cuda": 2}
ISAS = {"portable": 1, "avx2": 2, "avx512": 3, "neon": 4}
ENGINES = {"native": 0, "cudnn": 1}


class Sized(ctypes.Structure):
    """A struct that begins with its size. The constructor takes the fields after that one."""

    def __init__(self, *fields: object, **named: object) -> None:
        super().__init__(ctypes.sizeof(self), *fields, **named)


class Tensor(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("dtype", c_int32),
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("zero_point", c_int32),
        ("scale", c_double),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class HandleOptions(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("backend", c_int32),
        ("threads", c_int32),
        ("isa", c_int32),
        ("device_id", c_int32),
        ("borrow_stream", c_int32),
        ("stream", c_void_p),
        ("parallel_for", c_void_p),
        ("parallel_for_context", c_void_p),
    )


class SoftmaxOptions(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("axis", c_int32),
        ("log", c_int32),
        ("engine", c_int32),
        ("scale", c_double),
    )


class SoftmaxBackwardOptions(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("axis", c_int32),
        ("log", c_int32),
        ("engine", c_int32),
        ("scale", c_double),
    )


class ArgsortOptions(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("axis", c_int32),
        ("descending", c_int32),
        ("index_dtype", c_int32),
    )


class ArgsortBackwardOptions(Sized):
    _fields_ = (("struct_size", c_uint32), ("axis", c_int32))


_library = ctypes.CDLL(
    os.environ.get("MEG_LIBRARY") or str(resources.files("meglite") / "libmegenginelite.so")
)


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[f"meg_{name}"]
    function.restype = result
    function.argtypes = arguments
    return function


_packed_version = _declare("version", c_int32)
isa_available = _declare("isa_available", c_int32, c_int32)
cuda_device_count = _declare("cuda_device_count", c_int32)
handle_create = _declare(
    "handle_create", c_int32, POINTER(HandleOptions), POINTER(c_void_p), c_char_p, c_size_t
)
handle_destroy = _declare("handle_destroy", None, c_void_p)
handle_warm_up = _declare("handle_warm_up", c_int32, c_void_p, c_int32)
handle_last_error = _declare("handle_last_error", c_char_p, c_void_p)
handle_last_kernel = _declare("handle_last_kernel", c_char_p, c_void_p)
handle_threads = _declare("handle_threads", c_int32, c_void_p)
handle_isa = _declare("handle_isa", c_int32, c_void_p)
handle_stream = _declare("handle_stream", c_void_p, c_void_p)
alloc = _declare("alloc", c_int32, c_void_p, c_size_t, POINTER(c_void_p))
free = _declare("free", c_int32, c_void_p, c_void_p)
memcpy = _declare("memcpy", c_int32, c_void_p, c_void_p, c_void_p, c_size_t, c_int32)
synchronize = _declare("synchronize", c_int32, c_void_p)


def version() -> str:
    packed = _packed_version()
    return f"{packed // 1000000}.{packed // 1000 % 1000}.{packed % 1000}"


class Operator:
    """An operator's three functions, and the names of its operands.

    `extents` counts the int64 arguments that follow the inputs of the layout function.
    """

    def __init__(
        self,
        name: str,
        options_type: type[Sized],
        inputs: tuple[str, ...],
        outputs: tuple[str, ...] = ("out",),
        *,
        extents: int = 0,
        in_place: bool = False,
    ) -> None:
        self.name, self.options_type, self.in_place = name, options_type, in_place
        self.inputs = len(inputs)
        self.labels = tuple(f"{name}: {operand}" for operand in inputs + outputs)
        handle = options = c_void_p
        ins, outs = [c_void_p] * len(inputs), [c_void_p] * len(outputs)
        self.layout = _declare(
            f"{name}_layout", c_int32, handle, *ins, *[c_int64] * extents, options, *outs
        )
        self.workspace_size = _declare(
            f"{name}_workspace_size", c_int32, handle, *ins, *outs, options, POINTER(c_size_t)
        )
        self.execute = _declare(name, c_int32, handle, *ins, *outs, options, c_void_p, c_size_t)


SOFTMAX = Operator("softmax", SoftmaxOptions, ("x",), in_place=True)
SOFTMAX_BACKWARD = Operator("softmax_backward", SoftmaxBackwardOptions, ("y", "dy"), in_place=True)
ARGSORT = Operator("argsort", ArgsortOptions, ("x",), ("out[0]", "out[1]"))
ARGSORT_BACKWARD = Operator(
    "argsort_backward", ArgsortBackwardOptions, ("dy", "indices"), extents=1
)
