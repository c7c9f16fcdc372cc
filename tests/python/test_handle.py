"""Making, sharing and closing a handle."""

import copy
import multiprocessing
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

import meglite
from meglite import Handle, Status
from support import assert_same_bits, exact_argsort, normal, refused


def test_the_documented_examples_print_what_they_say(capsys: pytest.CaptureFixture[str]) -> None:
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
        assert capsys.readouterr().out == example.rpartition("# ")[2]


def test_describes_itself() -> None:
    assert meglite.isas()[0] == "portable"
    assert Handle().isa == meglite.isas()[-1]
    naive, cpu = Handle("naive"), Handle(threads=2, isa="portable")
    assert (naive.device, naive.threads, naive.isa, naive.stream) == ("naive", 1, None, None)
    assert (cpu.device, cpu.threads, cpu.isa, cpu.last_kernel) == ("cpu", 2, "portable", "")
    cpu.softmax(np.zeros(3, np.float32))
    assert cpu.last_kernel.startswith("portable/softmax/")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"device": "gpu"}, "'gpu'"),
        ({"device": "cuda:-1"}, "'cuda:-1'"),
        ({"device": f"cuda:{2**32}"}, str(2**32)),
        ({"device": 0}, "device is 0"),
        ({"threads": -1}, "threads is -1"),
        ({"threads": 2**32 + 1}, f"threads {2**32 + 1}"),
        ({"threads": 1.5}, "threads is 1.5"),
        ({"isa": "sse"}, "'sse'"),
        ({"device": "cuda", "stream": -1}, "stream -1"),
        ({"device": "cuda", "stream": "main"}, "stream is 'main'"),
    ],
)
def test_bad_options(arguments: dict[str, Any], text: str) -> None:
    with refused(text):
        Handle(**arguments)


def test_missing_hardware_is_unavailable() -> None:
    absent = "avx2" if "neon" in meglite.isas() else "neon"
    with refused(absent, Status.UNAVAILABLE):
        Handle(isa=absent)
    with refused("CUDA", Status.UNAVAILABLE):
        Handle(f"cuda:{meglite.cuda_device_count()}")


def test_a_closed_handle_refuses_work_and_its_results_live_on() -> None:
    with Handle() as h:
        y = h.softmax(np.zeros(2))
    h.close()
    for call in (lambda: h.softmax(y), lambda: h.last_kernel, h.synchronize, h.warm_up):
        with refused("closed"):
            call()
    assert y.tolist() == [0.5, 0.5]


def test_cannot_be_copied(cpu: Handle) -> None:
    with refused("copied", Status.UNSUPPORTED):
        copy.copy(cpu)


def test_remembers_each_call_by_all_of_its_options(h: Handle) -> None:
    y, dy = np.array([0.5, 0.5]), np.array([1.0, 0.0])
    assert [h.softmax_backward(y, dy, scale=scale)[0] for scale in (-1, -2)] == [-0.25, -0.5]
    zeros = [h.softmax_backward(y, dy, scale=scale)[0] for scale in (0.0, -0.0, 0, -0.0)]
    assert np.signbit(zeros).tolist() == [False, True, False, True]
    for n in [*range(2, 600), 2]:  # more shapes than a handle remembers
        assert h.argsort_backward(dy, np.array([1, 0]), n).tolist() == [0, 1] + [0] * (n - 2)


def test_threads_can_share_a_handle(h: Handle, rng: Generator) -> None:
    inputs = [normal(rng, (3, 2000 * (1 + i % 2))) for i in range(48)]
    with ThreadPoolExecutor(4) as pool:
        for x, (_, indices) in zip(inputs, pool.map(h.argsort, inputs), strict=True):
            assert_same_bits(indices, exact_argsort(x, -1)[1])


class Stalling:
    """An array whose export holds up the call that it is in."""

    def __init__(self) -> None:
        self.entered, self.resume = threading.Event(), threading.Event()

    def __dlpack__(self, **keywords: Any) -> object:
        self.entered.set()
        self.resume.wait()
        return np.zeros(2).__dlpack__(**keywords)


def test_close_waits_for_a_call_in_progress() -> None:
    h, x = Handle(), Stalling()
    with ThreadPoolExecutor(2) as pool:
        call = pool.submit(h.softmax, x)
        x.entered.wait()
        pool.submit(h.close)
        x.resume.set()
    assert np.asarray(call.result()).tolist() == [0.5, 0.5]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_in_a_child_forked_during_another_threads_call(rng: Generator) -> None:
    h, stalling, x = Handle(threads=4), Stalling(), normal(rng, (512, 1024))
    expected = h.softmax(x)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(0 if np.array_equal(h.softmax(x), expected) else 1)
    )
    with ThreadPoolExecutor(1) as pool:
        pool.submit(h.softmax, stalling)
        stalling.entered.wait()
        child.start()
        stalling.resume.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
