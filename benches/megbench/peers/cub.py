"""CUB's sorts, built by nvcc on first use. They are handed their index array ready made."""

import ctypes
import functools
import hashlib
import os
import subprocess
from ctypes import byref, c_void_p
from pathlib import Path

import torch

from megbench.contender import Call, Case, Peer, Tensor
from megbench.machine import VERSIONS
from megbench.workload import ROOT, Workload

_SOURCE = Path(__file__).with_name("cub_sort.cu")
_KEYS = {"f32": "float", "f64": "double", "f16": "__half", "bf16": "__nv_bfloat16"}
_DEVICE_RADIX, _SEGMENTED_RADIX, _SEGMENTED = range(3)


def peers() -> list[Peer]:
    def peer(name: str, algorithm: int) -> Peer:
        def suits(workload: Workload) -> bool:
            rows, _, inner = workload.collapsed
            return inner == 1 and (rows == 1) == (algorithm == _DEVICE_RADIX)

        return Peer(
            name,
            functools.partial(_bind, algorithm),
            ("gpu",),
            suits,
            capturable=algorithm != _SEGMENTED,  # it synchronises above 500 segments
            build=lambda workload, _: (build, workload.dtype, _architecture()),
        )

    return [
        peer("CUB radix", _DEVICE_RADIX),
        peer("CUB segmented radix", _SEGMENTED_RADIX),
        peer("CUB segmented", _SEGMENTED),
    ]


def _architecture() -> str:
    return "sm_{}{}".format(*torch.cuda.get_device_capability())


def build(dtype: str, architecture: str) -> Path:
    digest = hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:8]
    library = ROOT / f"build/bench/cub_sort_{dtype}_{architecture}_{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        flags = ["-O3", "-shared", "-Xcompiler=-fPIC", f"-arch={architecture}"]
        nvcc = os.environ.get("CUDACXX", "nvcc")
        subprocess.run(
            [nvcc, *flags, f"-DSORT_KEY={_KEYS[dtype]}", _SOURCE, "-o", partial], check=True
        )
        partial.rename(library)
    return library


def _bind(algorithm: int, case: Case) -> Call:
    (keys,), (values, indices) = case.inputs, case.outputs
    rows, length, _ = case.workload.collapsed
    if keys.numel() >= 2**31:
        raise RuntimeError("it is built for 32-bit offsets")
    library = ctypes.CDLL(str(build(case.workload.dtype, _architecture())))
    library.cub_sort.restype = ctypes.c_char_p
    version = library.cub_version()
    VERSIONS["CUB"] = f"{version // 100000}.{version // 100 % 1000}.{version % 100}"
    positions = torch.arange(length, dtype=torch.int32, device="cuda").repeat(rows)
    offsets = torch.arange(rows + 1, dtype=torch.int32, device="cuda") * length
    size, stream = ctypes.c_size_t(), c_void_p(torch.cuda.current_stream().cuda_stream)

    def sort(scratch: Tensor | None) -> list[Tensor]:
        memory = c_void_p(None if scratch is None else scratch.data_ptr())
        arrays = [c_void_p(t.data_ptr()) for t in (keys, values, positions, indices, offsets)]
        if error := library.cub_sort(
            algorithm, memory, byref(size), *arrays, keys.numel(), rows, stream
        ):
            raise RuntimeError(error.decode())
        return case.outputs

    sort(None)
    return functools.partial(sort, torch.empty(size.value, dtype=torch.uint8, device="cuda"))
