"""Puts a graph's large matrix products into 8-bit integers, for the CPU."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from nidplug_engines.engine import INPUT, Floats

_LEAST_WEIGHTS = 1 << 15  # below this, converting costs more than it saves
# Seven bits: a CPU without VNNI adds pairs of products in 16 bits, and eight would overflow there.
_WEIGHT_LEVELS = 63
_FLOAT = onnx.TensorProto.FLOAT


def _ranges(model: onnx.ModelProto, names: list[str], windows: Floats) -> dict[str, tuple[float, float]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(helper.make_tensor_value_info(name, _FLOAT, None) for name in names)
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    seen = np.array(
        [
            [(values.min(), values.max()) for values in session.run(names, {INPUT: windows[at : at + 256]})]
            for at in range(0, len(windows), 256)
        ]
    )
    return dict(
        zip(names, zip(seen.min((0, 2)).tolist(), seen.max((0, 2)).tolist(), strict=True), strict=True)
    )


def _skip_casts(graph: onnx.GraphProto) -> None:
    """Tracing casts FP32 to FP32 before each product, so one input would be quantized for each of its readers."""
    floats = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == _FLOAT}
    same: dict[str, str] = {}
    for node in graph.node:
        node.input[:] = [same.get(name, name) for name in node.input]
        if node.op_type == "Cast" and {node.input[0], node.output[0]} <= floats:
            same[node.output[0]] = node.input[0]


def _join_biases(graph: onnx.GraphProto, products: list[onnx.NodeProto]) -> None:
    """Makes a bias that is added next the product's third input, which saves a pass over its output."""
    rows = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 1}
    for product in (node for node in products if len(node.input) == 2):
        readers = [node for node in graph.node if product.output[0] in node.input]
        if len(readers) == 1 and readers[0].op_type == "Add" and (bias := rows & set(readers[0].input)):
            product.input.extend(bias)
            readers[0].op_type, readers[0].input[:] = "Identity", product.output


def quantized(graph: bytes, windows: Floats) -> bytes | None:
    """The 8-bit graph, or None if no product is large enough to gain.

    The scales are fixed from `windows`. ONNX Runtime's dynamic ones would make a verdict depend on its batch.
    """
    model = onnx.load_from_string(graph)
    _skip_casts(model.graph)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    chosen = [
        node
        for node in model.graph.node
        if node.op_type in ("MatMul", "Gemm")
        and node.input[1] in weights
        and np.prod(weights[node.input[1]].dims) >= _LEAST_WEIGHTS
    ]
    if not chosen:
        return None
    ranges = _ranges(model, sorted({node.input[0] for node in chosen}), windows)
    _join_biases(model.graph, chosen)
    constants, nodes = {}, []
    for node in model.graph.node:
        if node not in chosen:
            nodes.append(node)
            continue
        source, weight, *bias = node.input
        assert not any(attribute.i for attribute in node.attribute)  # no transposing Gemm
        scale, zero = f"{source}.scale", f"{source}.zero"
        if scale not in constants:
            low, high = min(ranges[source][0], 0), max(ranges[source][1], 1e-6)
            constants[scale] = np.array((high - low) / 255, np.float32)
            constants[zero] = np.array(round(-low * 255 / (high - low)), np.uint8)
            nodes.append(helper.make_node("QuantizeLinear", [source, scale, zero], [f"{source}.u8"]))
        values = numpy_helper.to_array(weights[weight])
        constants[f"{weight}.scale"] = steps = np.maximum(np.abs(values).max(0), 1e-9) / _WEIGHT_LEVELS
        constants[f"{weight}.i8"] = np.round(values / steps).astype(np.int8)
        inputs = [f"{source}.u8", f"{weight}.i8", scale, f"{weight}.scale", zero]
        row_bias = bool(bias) and bias[0] in weights and len(weights[bias[0]].dims) == 1
        product = f"{node.output[0]}.product" if bias and not row_bias else node.output[0]
        inputs += ["", *bias] if row_bias else []
        nodes.append(helper.make_node("MatMulIntegerToFloat", inputs, [product], domain="com.microsoft"))
        if product != node.output[0]:
            nodes.append(helper.make_node("Add", [product, *bias], node.output))

    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in used]
    kept += [numpy_helper.from_array(values, name) for name, values in constants.items()]
    old = model.graph
    rebuilt = helper.make_graph(nodes, old.name, old.input, old.output, kept, value_info=old.value_info)
    opsets = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    return bytes(
        helper.make_model(rebuilt, opset_imports=opsets, ir_version=model.ir_version).SerializeToString()
    )
