from typing import cast

import numpy as np
import pytest
import torch

import meglite
from support import need_gpu


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(2024)


@pytest.fixture(scope="session")
def cpu() -> meglite.Handle:
    return meglite.Handle()


@pytest.fixture(scope="session")
def plain() -> meglite.Handle:
    """The handle that the others' bits are compared with."""
    return meglite.Handle(threads=1, isa="portable")


@pytest.fixture(scope="session")
def cuda() -> meglite.Handle:
    need_gpu(meglite.cuda_device_count() > 0, "no GPU, or a build without CUDA")
    return meglite.Handle("cuda")


@pytest.fixture(scope="session")
def torch_cuda(cuda: meglite.Handle) -> meglite.Handle:
    """The CUDA handle, where PyTorch can use the GPU too."""
    need_gpu(torch.cuda.is_available(), "this PyTorch has no CUDA")
    return cuda


def _handle(request: pytest.FixtureRequest) -> meglite.Handle:
    if request.param == "cuda":
        return cast("meglite.Handle", request.getfixturevalue("cuda"))
    if request.param == "naive":
        return meglite.Handle("naive")
    return meglite.Handle(threads=3, isa=request.param)


@pytest.fixture(scope="session", params=["naive", *meglite.isas(), "cuda"])
def h(request: pytest.FixtureRequest) -> meglite.Handle:
    """A handle on each back end and instruction set."""
    return _handle(request)


@pytest.fixture(scope="session", params=[*meglite.isas(), "cuda"])
def tuned(request: pytest.FixtureRequest) -> meglite.Handle:
    """A handle on each back end and instruction set that promises the same bits."""
    return _handle(request)
