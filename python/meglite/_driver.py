"""The little that interchange needs from the CUDA driver: events, and memory with no handle."""

import ctypes
import functools
import os
import weakref
from ctypes import byref, c_char_p, c_size_t, c_void_p

from meglite._error import Error, Status

_OUT_OF_MEMORY = 2
_EVENT_DISABLE_TIMING = 2


class Gpu:
    """A device's primary context, which the C library, PyTorch and CuPy all use.

    As a context manager it makes that context current, and restores the thread's own.
    """

    def __init__(self, ordinal: int) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._process = os.getpid()
        self._context = c_void_p()
        device = ctypes.c_int()
        self._call("cuDeviceGet", byref(device), ordinal)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)

    def _call(self, name: str, *arguments: object) -> None:
        if code := getattr(self._driver, name)(*arguments):
            text = c_char_p()
            self._driver.cuGetErrorString(code, byref(text))
            status = Status.OUT_OF_MEMORY if code == _OUT_OF_MEMORY else Status.DEVICE
            raise Error(f"{name} failed: {(text.value or b'').decode()} ({code})", status)

    def __enter__(self) -> None:
        self._call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *_: object) -> None:
        self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def _release_with(self, owner: object, name: str, resource: c_void_p, *, wait: bool) -> None:
        def release() -> None:
            if os.getpid() == self._process:  # a forked child has no CUDA context
                with self:
                    if wait:
                        self._driver.cuCtxSynchronize()
                    getattr(self._driver, name)(resource)

        weakref.finalize(owner, release).atexit = False

    def allocate(self, owner: object, size: int) -> int:
        """Memory that lasts as long as `owner`, and then until every stream is done with it."""
        pointer = c_void_p()
        with self:
            self._call("cuMemAlloc_v2", byref(pointer), c_size_t(max(size, 1)))
        self._release_with(owner, "cuMemFree_v2", pointer, wait=True)
        return pointer.value or 0

    def event(self, owner: object) -> c_void_p:
        """An event that lasts as long as `owner`."""
        event = c_void_p()
        with self:
            self._call("cuEventCreate", byref(event), _EVENT_DISABLE_TIMING)
        self._release_with(owner, "cuEventDestroy_v2", event, wait=False)
        return event

    def order(self, event: c_void_p, first: int, then: int) -> None:
        """Makes stream `then` wait for the work now in stream `first`. The host does not wait."""
        with self:
            self._call("cuEventRecord", event, c_void_p(first))
            self._call("cuStreamWaitEvent", c_void_p(then), event, 0)


@functools.cache
def gpu(ordinal: int) -> Gpu:
    return Gpu(ordinal)
