"""What each elemwise mode computes, in NumPy's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from support import Array

Reference = Callable[..., Any]


def maximum(a: Array, b: Array) -> Array:
    """NumPy's leaves the order of zeros open."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))


def relu(x: Array) -> Array:
    return maximum(x, np.zeros_like(x))


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def normal_cdf(x: Array) -> Array:
    return torch.erfc(torch.tensor(-x / np.sqrt(2))).numpy() / 2


def gated(x: Array, gate: Array) -> Array:
    """The product, or its limit where an infinite `x` has closed the gate."""
    return np.where(gate == 0, 0, x * gate)


# These give the very result, when computed in float32, float64 or an integer type.
EXACT: dict[str, Reference] = {
    "negate": np.negative,
    "abs": np.abs,
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "square": np.square,
    "sqrt": np.sqrt,
    "ceil": np.ceil,
    "floor": np.floor,
    "round": np.rint,
    "relu": relu,
    "not": np.invert,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "true_div": np.true_divide,
    "mod": np.mod,
    "min": minimum,
    "max": maximum,
    "lt": np.less,
    "leq": np.less_equal,
    "eq": np.equal,
    "neq": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "relu_grad": lambda x, dy: np.where(x > 0, dy, 0),
    "add_relu": lambda a, b: relu(a + b),
    "where": np.where,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
}

# These are for float64, and are exact for integers.
CLOSE: dict[str, Reference] = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "h_swish": lambda x: gated(x, np.clip(x + 3, 0, 6) / 6),
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "silu": lambda x: gated(x, sigmoid(x)),
    "gelu": lambda x: gated(x, normal_cdf(x)),
    "erf": lambda x: torch.erf(torch.tensor(x)).numpy(),
    "expm1": np.expm1,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "floor_div": np.floor_divide,
    "log_sum_exp": np.logaddexp,
    "pow": lambda a, b: np.where((a == 1) | (b == 0), 1, np.power(a, b)),
    "atan2": np.arctan2,
    "sigmoid_grad": lambda y, dy: y * (1 - y) * dy,
    "tanh_grad": lambda y, dy: (1 - y) * (1 + y) * dy,
    "silu_grad": lambda x, dy: (sigmoid(x) + gated(x, sigmoid(x) * sigmoid(-x))) * dy,
    "gelu_grad": lambda x, dy: (
        (normal_cdf(x) + gated(x, np.exp(-x * x / 2)) / np.sqrt(2 * np.pi)) * dy
    ),
    "mul_add": lambda a, b, c: (a.astype(np.longdouble) * b if a.dtype.kind == "f" else a * b) + c,
}
REFERENCES = EXACT | CLOSE

_LOGICAL = {"not", "and", "or", "xor"}
_ORDERED = {"min", "max", "lt", "leq", "eq", "neq", "where"}
ON_BOOL = _LOGICAL | _ORDERED
ON_INTEGERS = ON_BOOL | {
    "shl",
    "shr",
    "negate",
    "abs",
    "sign",
    "square",
    "relu",
    "add_relu",
    "clip",
}
ON_INTEGERS |= {"add", "sub", "mul", "floor_div", "mod", "mul_add"}
ON_FLOATS = REFERENCES.keys() - _LOGICAL - {"shl", "shr"}
OUTSIDE_THE_SAME_BITS = {"expm1", "log1p", "sin", "cos", "pow", "atan2"}


def arity(mode: str) -> int:
    reference = REFERENCES[mode]
    if mode == "where":
        return 3
    return reference.nin if isinstance(reference, np.ufunc) else reference.__code__.co_argcount
