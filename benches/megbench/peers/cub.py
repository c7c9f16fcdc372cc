"""CUB's algorithms, built by nvcc on first use. Sorts are handed their index array ready made."""

import ctypes
import functools
import hashlib
import os
import subprocess
from collections.abc import Callable
from ctypes import byref, c_void_p
from pathlib import Path

import torch

from megbench.contender import Call, Case, Peer, Tensor
from megbench.machine import VERSIONS
from megbench.workload import ROOT, Workload

_ELEMENTS = {"f32": "float", "f64": "double", "f16": "__half", "bf16": "__nv_bfloat16"}
_DEVICE_RADIX, _SEGMENTED_RADIX, _SEGMENTED = range(3)


def sorting_peers() -> list[Peer]:
    def peer(name: str, algorithm: int) -> Peer:
        def suits(workload: Workload) -> bool:
            rows, _, inner = workload.collapsed
            return inner == 1 and (rows == 1) == (algorithm == _DEVICE_RADIX)

        return Peer(
            name,
            functools.partial(_bind_sort, algorithm),
            ("gpu",),
            suits,
            capturable=algorithm != _SEGMENTED,  # it synchronises above 500 segments
            build=lambda workload, _: (build, "cub_sort", workload.dtype, _architecture()),
        )

    return [
        peer("CUB radix", _DEVICE_RADIX),
        peer("CUB segmented radix", _SEGMENTED_RADIX),
        peer("CUB segmented", _SEGMENTED),
    ]


def streaming_peer(function: str, suits: Callable[[Workload], bool]) -> Peer:
    """A function of cub_stream.cu."""
    return Peer(
        "CUB",
        functools.partial(_bind_stream, function),
        ("gpu",),
        suits,
        build=lambda workload, _: (build, "cub_stream", workload.dtype, _architecture()),
    )


def _architecture() -> str:
    return "sm_{}{}".format(*torch.cuda.get_device_capability())


def build(name: str, dtype: str, architecture: str) -> Path:
    source = Path(__file__).with_name(f"{name}.cu")
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
    library = ROOT / f"build/bench/{name}_{dtype}_{architecture}_{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        flags = ["-O3", "-shared", "-Xcompiler=-fPIC", f"-arch={architecture}"]
        nvcc = os.environ.get("CUDACXX", "nvcc")
        subprocess.run(
            [nvcc, *flags, f"-DELEMENT={_ELEMENTS[dtype]}", source, "-o", partial], check=True
        )
        partial.rename(library)
    return library


def _bind(name: str, function: str, case: Case, tensors: list[Tensor], *numbers: int) -> Call:
    """The function takes scratch and its size, the tensors, the numbers and a stream."""
    if case.inputs[0].numel() >= 2**31:
        raise RuntimeError("it is built for 32-bit offsets")
    library = ctypes.CDLL(str(build(name, case.workload.dtype, _architecture())))
    version = library.cub_version()
    VERSIONS["CUB"] = f"{version // 100000}.{version // 100 % 1000}.{version % 100}"
    launch = library[f"cub_{function}"]
    launch.restype = ctypes.c_char_p
    size, stream = ctypes.c_size_t(), c_void_p(torch.cuda.current_stream().cuda_stream)

    def call(scratch: Tensor | None) -> list[Tensor]:
        memory = c_void_p(None if scratch is None else scratch.data_ptr())
        arrays = [c_void_p(tensor.data_ptr()) for tensor in tensors]
        if error := launch(memory, byref(size), *arrays, *numbers, stream):
            raise RuntimeError(error.decode())
        return case.outputs

    call(None)
    return functools.partial(call, torch.empty(size.value + 1, dtype=torch.uint8, device="cuda"))


def _bind_sort(algorithm: int, case: Case) -> Call:
    (keys,), (values, indices) = case.inputs, case.outputs
    rows, length, _ = case.workload.collapsed
    positions = torch.arange(length, dtype=torch.int32, device="cuda").repeat(rows)
    offsets = torch.arange(rows + 1, dtype=torch.int32, device="cuda") * length
    tensors = [keys, values, positions, indices, offsets]
    return _bind("cub_sort", "sort", case, tensors, keys.numel(), rows, algorithm)


def _bind_stream(function: str, case: Case) -> Call:
    rows, length, _ = case.workload.collapsed
    return _bind("cub_stream", function, case, case.inputs + case.outputs, rows, length)
