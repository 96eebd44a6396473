"""Writes the deterministic policy as ONNX: the normaliser, the actor and the clip on actions."""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from vecrl.learn.networks import ActorCritic
from vecrl.learn.normalizer import CLIP

OPSET, IR_VERSION = 13, 7  # old enough for the runtimes on robots' own computers
ACTIVATIONS = {torch.nn.ELU: "Elu", torch.nn.ReLU: "Relu", torch.nn.Tanh: "Tanh"}


def to_onnx(networks: ActorCritic, clip_actions: float | None) -> bytes:
    """The input is `obs`, (robots, observations), and the output is `actions`."""
    nodes: list[Any] = []
    constants: list[Any] = []

    def apply(operation: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value.detach().cpu() if torch.is_tensor(value) else value, np.float32)
                constants.append(numpy_helper.from_array(array, f"constant_{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(helper.make_node(operation, names, [f"{operation.lower()}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    x, normalizer = "obs", networks.actor_normalizer
    if normalizer.enabled:
        x = apply("Clip", apply("Div", apply("Sub", x, normalizer.mean), normalizer.deviation), -CLIP, CLIP)
    for layer in networks.actor:
        if isinstance(layer, torch.nn.Linear):
            x = apply("Gemm", x, layer.weight, layer.bias, transB=1)
        elif isinstance(layer, torch.nn.SiLU):
            x = apply("Mul", x, apply("Sigmoid", x))
        else:
            x = apply(ACTIVATIONS[type(layer)], x)
    if clip_actions is not None:
        apply("Clip", x, -clip_actions, clip_actions)
    nodes[-1].output[0] = "actions"
    source, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["robots", size])
        for name, size in (("obs", len(normalizer.mean)), ("actions", len(networks.log_std)))
    )
    graph = helper.make_graph(nodes, "policy", [source], [result], constants)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph, producer_name="vecrl", opset_imports=opsets, ir_version=IR_VERSION
    ).SerializeToString()
