"""Tensor operators that give the same bits on every CPU and GPU.

>>> import numpy as np, meglite
>>> h = meglite.Handle()
>>> h.softmax(np.zeros(4, np.float32))
array([0.25, 0.25, 0.25, 0.25], dtype=float32)
"""

from meglite._abi import version as _version
from meglite._dlpack import DLPackArray
from meglite._error import Error, Status
from meglite._handle import Handle, cuda_device_count, elemwise_modes, isas, reduce_modes
from meglite._quantized import Quantized, QuantizedType

__all__ = [
    "DLPackArray",
    "Error",
    "Handle",
    "Quantized",
    "QuantizedType",
    "Status",
    "cuda_device_count",
    "elemwise_modes",
    "isas",
    "reduce_modes",
]
__version__ = _version()
