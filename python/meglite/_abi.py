"""megenginelite.h in ctypes."""

import ctypes
import functools
import itertools
import os
from collections.abc import Sequence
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


class TileOptions(Sized):
    _fields_ = (("struct_size", c_uint32), ("count", c_int32), ("times", c_int64 * MAX_RANK))


class ReduceOptions(Sized):
    _fields_ = (
        ("struct_size", c_uint32),
        ("axis_count", c_int32),
        ("axes", c_int32 * MAX_RANK),
        ("keepdims", c_int32),
        ("output_dtype", c_int32),
    )


class NoOptions(Sized):
    _fields_ = (("struct_size", c_uint32),)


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


def _modes(operator: str) -> dict[str, int]:
    name_of = _declare(f"{operator}_mode_name", c_char_p, c_int32)
    names = itertools.takewhile(bool, map(name_of, itertools.count(1)))
    return {name.decode(): mode for mode, name in enumerate(names, 1)}


REDUCE_MODES, ELEMWISE_MODES = _modes("reduce"), _modes("elemwise")


class Operator:
    """An operator's three functions, and the names of its operands.

    `modal` says that a mode comes before the inputs, and `listed` that these are an array and its
    length. `hints` are the types of what the layout function alone takes, after the inputs.
    """

    def __init__(
        self,
        name: str,
        options_type: type[Sized],
        inputs: tuple[str, ...],
        outputs: tuple[str, ...] = ("out",),
        *,
        modal: bool = False,
        listed: bool = False,
        hints: tuple[Any, ...] = (),
        in_place: bool = False,
    ) -> None:
        self.name, self.options_type, self.in_place = name, options_type, in_place
        self.inputs = len(inputs)
        self.labels = tuple(f"{name}: {operand}" for operand in inputs + outputs)
        self._modal, self._listed = modal, listed
        handle = options = c_void_p
        ins = [c_int32] * modal + ([c_void_p, c_int32] if listed else [c_void_p] * len(inputs))
        outs = [c_void_p] * len(outputs)
        self.layout = _declare(f"{name}_layout", c_int32, handle, *ins, *hints, options, *outs)
        self.workspace_size = _declare(
            f"{name}_workspace_size", c_int32, handle, *ins, *outs, options, POINTER(c_size_t)
        )
        self.execute = _declare(name, c_int32, handle, *ins, *outs, options, c_void_p, c_size_t)

    def leading(self, mode: int, inputs: Sequence[Tensor]) -> list[Any]:
        """What all three functions take after the handle."""
        pointers: list[Any] = [ctypes.pointer(tensor) for tensor in inputs]
        if self._listed:
            pointers = [(POINTER(Tensor) * len(inputs))(*pointers), len(inputs)]
        return [mode] * self._modal + pointers


SOFTMAX = Operator("softmax", SoftmaxOptions, ("x",), in_place=True)
SOFTMAX_BACKWARD = Operator("softmax_backward", SoftmaxBackwardOptions, ("y", "dy"), in_place=True)
ARGSORT = Operator("argsort", ArgsortOptions, ("x",), ("out[0]", "out[1]"))
ARGSORT_BACKWARD = Operator(
    "argsort_backward", ArgsortBackwardOptions, ("dy", "indices"), hints=(c_int64,)
)
TILE = Operator("tile", TileOptions, ("x",))
TILE_BACKWARD = Operator("tile_backward", TileOptions, ("dy",), hints=(c_int32, c_void_p))
REPEAT = Operator("repeat", TileOptions, ("x",))
REPEAT_BACKWARD = Operator("repeat_backward", TileOptions, ("dy",), hints=(c_int32, c_void_p))
REDUCE = Operator("reduce", ReduceOptions, ("x",), modal=True)
CAST = Operator("cast", NoOptions, ("x",), hints=(c_int32,))
COPY = Operator("copy", NoOptions, ("x",))


@functools.cache
def elemwise(count: int) -> Operator:
    inputs = tuple(f"input {i}" for i in range(count))
    return Operator("elemwise", NoOptions, inputs, modal=True, listed=True, in_place=True)
