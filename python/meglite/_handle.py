"""The public handle and its operators."""

import struct
from collections.abc import Sequence
from typing import Any, Protocol, Self, TypeVar, cast

import numpy.typing as npt

from meglite import _abi, _arguments, _scalars
from meglite._context import Context, HostContext
from meglite._cuda import CudaContext
from meglite._error import Error, Status
from meglite._layout import Format
from meglite._quantized import Quantized, QuantizedType, requested_format


class SupportsDLPack(Protocol):
    """A NumPy array, a PyTorch or CuPy tensor, or any other DLPack producer."""

    def __dlpack__(self) -> object: ...


ArrayT = TypeVar("ArrayT", bound=SupportsDLPack)
Operand = SupportsDLPack | Quantized[Any]
OperandT = TypeVar("OperandT", bound=Operand)
Integers = int | Sequence[int]


def isas() -> list[str]:
    """The instruction sets that this processor can run, from the plainest to the best."""
    return [name for name, isa in _abi.ISAS.items() if _abi.isa_available(isa)]


def cuda_device_count() -> int:
    """The usable GPUs: 0 in a build without CUDA, and without a driver."""
    return int(_abi.cuda_device_count())


def reduce_modes() -> list[str]:
    """The modes of `Handle.reduce`."""
    return list(_abi.REDUCE_MODES)


def elemwise_modes() -> list[str]:
    """The modes of `Handle.elemwise`."""
    return list(_abi.ELEMWISE_MODES)


class Handle:
    """A back end with its threads or its stream. Threads may share one; their calls take turns.

    Operators read arrays in place and return new ones of their first input's kind, or fill and
    return `out`. Every failure is an `Error`.

    Args:
        device: "cpu", "naive" (a slow reference), "cuda" or "cuda:N".
        threads: On the CPU, the most threads to use; 0 means every usable core.
        isa: On the CPU, one of `isas()`; None means the best.
        stream: On CUDA, a stream object or a `cudaStream_t` as an integer; None makes a stream.
            Either way, a call is ordered with the current stream of PyTorch or CuPy.
    """

    def __init__(
        self, device: str = "cpu", threads: int = 0, isa: str | None = None, stream: object = None
    ) -> None:
        backend, ordinal = _arguments.device("Handle: device", device)
        options = _abi.HandleOptions(
            backend=backend,
            threads=_arguments.integer("Handle: threads", threads),
            isa=0 if isa is None else _arguments.choice("Handle: isa", isa, _abi.ISAS),
            device_id=ordinal,
            borrow_stream=stream is not None,
            stream=0 if stream is None else _arguments.stream("Handle: stream", stream),
        )
        cuda = backend == _abi.BACKENDS["cuda"]
        self._context: Context = CudaContext(options, stream) if cuda else HostContext(options)
        self._device = f"cuda:{ordinal}" if cuda else device

    def __repr__(self) -> str:
        return f"<meglite.Handle on {self._device}>"

    def __reduce__(self) -> str:
        raise Error("a Handle cannot be copied or pickled; make another", Status.UNSUPPORTED)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for queued work and frees the handle. Results stay valid; repeats do nothing."""
        self._context.close()

    @property
    def device(self) -> str:
        """The back end: "cpu", "naive" or "cuda:N"."""
        return self._device

    @property
    def threads(self) -> int:
        """The most threads that a call uses: 1 unless this is a CPU handle."""
        return int(self._context.query("threads", _abi.handle_threads))

    @property
    def isa(self) -> str | None:
        """The instruction set in use: None unless this is a CPU handle."""
        used = self._context.query("isa", _abi.handle_isa)
        return next((name for name, isa in _abi.ISAS.items() if isa == used), None)

    @property
    def stream(self) -> int | None:
        """The `cudaStream_t` that kernels go to: None unless this is a CUDA handle."""
        stream = self._context.query("stream", _abi.handle_stream) or 0
        return stream if isinstance(self._context, CudaContext) else None

    @property
    def last_kernel(self) -> str:
        """The kernel that the latest operator ran, or "". The names are for people."""
        return str(self._context.query("last_kernel", _abi.handle_last_kernel), "ascii")

    def warm_up(self, engine: str = "native") -> None:
        """Does now what the first call on `engine` would: starts the threads, or loads cuDNN."""
        code = _arguments.choice("warm_up: engine", engine, _abi.ENGINES)
        self._context.command("warm_up", _abi.handle_warm_up, code)

    def synchronize(self) -> None:
        """Waits for queued work. Raises `Status.INDEX`, once, if a kernel skipped a bad index."""
        self._context.command("synchronize", _abi.synchronize)

    def softmax(
        self,
        x: Operand,
        axis: int = -1,
        log: bool = False,
        scale: float = 1.0,
        mask: None = None,
        *,
        dtype: npt.DTypeLike | QuantizedType | None = None,
        out: Operand | None = None,
        engine: str = "native",
    ) -> Any:
        """softmax(scale * x) along an axis, or its logarithm. `out` may be `x`.

        -inf gives exactly 0. A row with NaN or +inf, or of only -inf, is all NaN. `engine="cudnn"`
        needs a CUDA handle, and is outside the promise of equal bits.

        A quantised `x` gives a result that spreads [0, 1) over its type's range, or with `log`
        (-16, 0]. `dtype` or `out` may choose another type, if it or that of `x` is quantised.
        """
        if mask is not None:
            raise Error("softmax: mask is not supported; add -inf to x instead", Status.UNSUPPORTED)
        options = (
            _arguments.integer("softmax: axis", axis),
            _arguments.flag("softmax: log", log),
            _arguments.choice("softmax: engine", engine, _abi.ENGINES),
            _arguments.real("softmax: scale", scale),
        )
        result = None if dtype is None else requested_format("softmax: dtype", dtype)
        return self._context.run(_abi.SOFTMAX, options, (x, out), result=result)[0]

    def softmax_backward(
        self,
        y: ArrayT,
        dy: SupportsDLPack,
        axis: int = -1,
        log: bool = False,
        scale: float = 1.0,
        *,
        out: ArrayT | None = None,
        engine: str = "native",
    ) -> ArrayT:
        """The gradient of softmax, from its output `y` and its options. `out` may be an input."""
        options = (
            _arguments.integer("softmax_backward: axis", axis),
            _arguments.flag("softmax_backward: log", log),
            _arguments.choice("softmax_backward: engine", engine, _abi.ENGINES),
            _arguments.real("softmax_backward: scale", scale),
        )
        return cast("ArrayT", self._context.run(_abi.SOFTMAX_BACKWARD, options, (y, dy, out))[0])

    def argsort(
        self,
        x: ArrayT,
        axis: int = -1,
        descending: bool = False,
        index_dtype: npt.DTypeLike = "int64",
        *,
        out: tuple[ArrayT | None, SupportsDLPack | None] | None = None,
    ) -> tuple[ArrayT, Any]:
        """A stable sort along an axis: the values, and the indices that they came from.

        NaN is above +inf, -0 equals +0, and ties go to the lower index in both directions.
        Indices are int64 or int32; those given in `out` keep their own dtype.
        """
        options = (
            _arguments.integer("argsort: axis", axis),
            _arguments.flag("argsort: descending", descending),
            _arguments.dtype("argsort: index_dtype", index_dtype),
        )
        outputs = _arguments.outputs("argsort: out", out, 2)
        values, indices = self._context.run(_abi.ARGSORT, options, (x, *outputs))
        return values, indices

    def argsort_backward(
        self,
        dy: ArrayT,
        indices: SupportsDLPack,
        n: int,
        axis: int = -1,
        *,
        out: ArrayT | None = None,
    ) -> ArrayT:
        """dx, `n` long on the axis, with dx[indices[j]] = dy[j] and 0 elsewhere.

        Index -1 is skipped. Any other out of range raises `Status.INDEX`: here, or from
        `synchronize` if the call only queues work on a GPU.
        """
        options = (_arguments.integer("argsort_backward: axis", axis),)
        length = _arguments.integer("argsort_backward: n", n, 64)
        (dx,) = self._context.run(_abi.ARGSORT_BACKWARD, options, (dy, indices, out), length)
        return cast("ArrayT", dx)

    def tile(self, x: OperandT, times: Integers, *, out: OperandT | None = None) -> OperandT:
        """Copies whole axes, as `np.tile` does: 1, 2 twice is 1, 2, 1, 2.

        The shorter of `times` and the shape gets leading ones, so an integer is for the last axis.
        """
        return cast("OperandT", self._copies(_abi.TILE, x, times, out))

    def tile_backward(
        self, dy: ArrayT, shape: Integers, times: Integers, *, out: ArrayT | None = None
    ) -> ArrayT:
        """The sum of `dy` over the copies that `tile` makes of an input with `shape`."""
        return cast("ArrayT", self._sum_of_copies(_abi.TILE_BACKWARD, dy, shape, times, out))

    def repeat(self, x: OperandT, times: Integers, *, out: OperandT | None = None) -> OperandT:
        """Copies each element: 1, 2 twice is 1, 1, 2, 2. `times` is as in `tile`."""
        return cast("OperandT", self._copies(_abi.REPEAT, x, times, out))

    def repeat_backward(
        self, dy: ArrayT, shape: Integers, times: Integers, *, out: ArrayT | None = None
    ) -> ArrayT:
        """The sum of `dy` over the copies that `repeat` makes of an input with `shape`."""
        return cast("ArrayT", self._sum_of_copies(_abi.REPEAT_BACKWARD, dy, shape, times, out))

    def _copies(
        self, operator: _abi.Operator, x: object, times: object, out: object, *hints: int | bytes
    ) -> Any:
        counts = _arguments.integers(f"{operator.name}: times", times, 64)
        return self._context.run(operator, (len(counts), counts), (x, out), *hints)[0]

    def _sum_of_copies(
        self, operator: _abi.Operator, dy: object, shape: object, times: object, out: object
    ) -> Any:
        extents = _arguments.integers(f"{operator.name}: shape", shape, 64)
        packed = struct.pack(f"{len(extents)}q", *extents)
        return self._copies(operator, dy, times, out, len(extents), packed)

    def reduce(
        self,
        mode: str,
        x: ArrayT,
        axes: Integers | None = None,
        keepdims: bool = False,
        *,
        dtype: npt.DTypeLike | None = None,
        out: SupportsDLPack | None = None,
    ) -> ArrayT:
        """One of `reduce_modes()` over some axes. None means all of them, and () none.

        The result has `dtype`, or else that of `out` or of `x`. Floats are combined pairwise in
        float32, or in float64 if either side is. Integers are combined in 64 bits, and wrap.
        """
        code = _arguments.choice("reduce: mode", mode, _abi.REDUCE_MODES)
        listed = () if axes is None else _arguments.integers("reduce: axes", axes, 32)
        result = None if dtype is None else Format(_arguments.dtype("reduce: dtype", dtype))
        options = (
            -1 if axes is None else len(listed),
            listed,
            _arguments.flag("reduce: keepdims", keepdims),
            result.dtype if result else 0,
        )
        (y,) = self._context.run(_abi.REDUCE, options, (x, out), mode=code, result=result)
        return cast("ArrayT", y)

    def elemwise(self, mode: str, *inputs: Operand | float, out: Operand | None = None) -> Any:
        """One of `elemwise_modes()` on inputs that broadcast as in NumPy. `out` may be an input.

        Inputs have one dtype, apart from the bool condition of "where". A Python number takes that
        dtype, and is refused if it does not fit.
        """
        code = _arguments.choice("elemwise: mode", mode, _abi.ELEMWISE_MODES)
        if not inputs:
            raise Error(f"elemwise: {mode} was given no inputs")
        operands = (*_scalars.as_arrays(mode, inputs), out)
        return self._context.run(_abi.elemwise(len(inputs)), (), operands, mode=code)[0]

    def cast(
        self, x: Operand, dtype: npt.DTypeLike | QuantizedType, *, out: Operand | None = None
    ) -> Any:
        """Converts between any two types. A `QuantizedType` gives a `Quantized`.

        To a float it rounds to nearest even. From a float to an integer it truncates and saturates,
        and NaN gives 0. Between integers it wraps. Quantising rounds halves to even and saturates.
        """
        result = requested_format("cast: dtype", dtype)
        return self._context.run(_abi.CAST, (), (x, out), result.dtype, result=result)[0]

    def copy(self, x: OperandT, *, out: OperandT | None = None) -> OperandT:
        """A dense copy of any view, or a copy into `out`, which has the same shape and dtype."""
        return cast("OperandT", self._context.run(_abi.COPY, (), (x, out))[0])
