"""ONNX Runtime's CPU provider on a graph of one node, with inputs and outputs bound in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from megbench.contender import Call, Case


def element_type(array: np.ndarray[Any, Any]) -> int:
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(array.dtype))


def bind(
    case: Case,
    node: str,
    inputs: Sequence[np.ndarray[Any, Any]],
    outputs: Sequence[np.ndarray[Any, Any]],
    **attributes: object,
) -> Call:
    import onnxruntime
    from onnx import helper

    if case.setting.avx2:
        raise RuntimeError("it cannot be held to AVX2")
    ins = {f"in{i}": array for i, array in enumerate(inputs)}
    outs = {f"out{i}": array for i, array in enumerate(outputs)}
    described = [
        [
            helper.make_tensor_value_info(name, element_type(a), a.shape)
            for name, a in arrays.items()
        ]
        for arrays in (ins, outs)
    ]
    nodes = [helper.make_node(node, list(ins), list(outs), **attributes)]
    model = helper.make_model_gen_version(
        helper.make_graph(nodes, node, *described), opset_imports=[helper.make_opsetid("", 21)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = case.setting.threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for attach, arrays in ((binding.bind_input, ins), (binding.bind_output, outs)):
        for name, array in arrays.items():
            attach(name, "cpu", 0, element_type(array), array.shape, array.ctypes.data)

    def call(_alive: object = inputs) -> Sequence[Any]:
        session.run_with_iobinding(binding)
        return outputs

    return call
