"""Writes the deterministic policy as ONNX: the normaliser, any GRU, the actor and the clip on actions."""

import copy
import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from vecrl.errors import VecrlError
from vecrl.learn.normalizer import CLIP
from vecrl.learn.policy import Policy

OPSET = 13  # old enough for the runtimes on robots' own computers
LATER_OPSET = 17  # for a task's own module that needs it; the operations written here mean the same in both
IR_VERSIONS = {OPSET: 7, LATER_OPSET: 8}
ACTIVATIONS = {torch.nn.ELU: "Elu", torch.nn.ReLU: "Relu", torch.nn.Tanh: "Tanh"}


def to_onnx(policy: Policy) -> bytes:
    """From `obs`, (robots, observations), to `actions`. With a GRU, also from `memory` to `next_memory`."""
    graph, normalizer, memory_size = _Graph(), policy.normalizer, policy.memory_size
    inputs, outputs = {"obs": policy.num_observations}, {"actions": policy.num_actions}
    x, apply = "obs", graph.apply
    if normalizer.enabled:
        x = apply("Clip", apply("Div", apply("Sub", x, normalizer.mean), normalizer.deviation), -CLIP, CLIP)
    if policy.gru:
        inputs["memory"] = outputs["next_memory"] = memory_size
        _gru(graph, policy.gru, x, "memory")
        x = apply("Concat", x, graph.name_last("next_memory"), axis=1)
    if policy.has_own_actor:
        x = graph.include(policy.actor, x, inputs["obs"] + memory_size)
    else:
        x = _mlp(graph, policy.actor, x)
    if (bound := policy.clip_actions) is not None:
        apply("Clip", x, -bound, bound)
    graph.name_last("actions")
    return graph.serialized(inputs, outputs)


class _Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._opset = OPSET

    def apply(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names, or else constants. Returns the name of the result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._nodes.append(
            helper.make_node(operation, names, [f"{operation.lower()}_{len(self._nodes)}"], **attributes)
        )
        return self._nodes[-1].output[0]

    def name_last(self, name: str) -> str:
        self._nodes[-1].output[0] = name
        return name

    def include(self, module: torch.nn.Module, x: str, size: int) -> str:
        model = onnx.compose.add_prefix(_traced(module, size), "own/")
        self._opset = next(each.version for each in model.opset_import if not each.domain)
        self.apply("Identity", x)
        self.name_last(model.graph.input[0].name)
        self._nodes += model.graph.node
        self._constants += model.graph.initializer
        return self.apply("Identity", model.graph.output[0].name)

    def serialized(self, inputs: dict[str, int], outputs: dict[str, int]) -> bytes:
        sources, results = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["robots", size]) for name, size in sizes.items()]
            for sizes in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, "policy", sources, results, self._constants)
        opsets = [helper.make_opsetid("", self._opset)]
        return helper.make_model(
            graph, producer_name="vecrl", opset_imports=opsets, ir_version=IR_VERSIONS[self._opset]
        ).SerializeToString()

    def _constant(self, value: Any) -> str:
        array = np.asarray(value.detach().cpu() if torch.is_tensor(value) else value, np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name


def _mlp(graph: _Graph, layers: torch.nn.Sequential, x: str) -> str:
    for layer in layers:
        if isinstance(layer, torch.nn.Linear):
            x = graph.apply("Gemm", x, layer.weight, layer.bias, transB=1)
        elif isinstance(layer, torch.nn.SiLU):
            x = graph.apply("Mul", x, graph.apply("Sigmoid", x))
        else:
            x = graph.apply(ACTIVATIONS[type(layer)], x)
    return x


def _gru(graph: _Graph, gru: torch.nn.GRUCell, x: str, state: str) -> None:
    """In plain operations, which every runtime has."""
    apply = graph.apply
    seen, held = (
        [apply("Gemm", source, w, b, transB=1) for w, b in zip(weight.chunk(3), bias.chunk(3), strict=True)]
        for source, weight, bias in ((x, gru.weight_ih, gru.bias_ih), (state, gru.weight_hh, gru.bias_hh))
    )
    reset, keep = (apply("Sigmoid", apply("Add", seen[gate], held[gate])) for gate in range(2))
    fresh = apply("Tanh", apply("Add", seen[2], apply("Mul", reset, held[2])))
    apply("Add", fresh, apply("Mul", keep, apply("Sub", state, fresh)))


def _traced(module: torch.nn.Module, size: int) -> Any:
    module, names = copy.deepcopy(module).cpu(), {"input_names": ["x"], "output_names": ["y"]}
    options: Any = names | {"dynamic_axes": {"x": {0: "robots"}, "y": {0: "robots"}}, "dynamo": False}
    # The exporter keeps a recurrent module's first state as a constant, and only one row of it fits every batch.
    rows = 1 if any(isinstance(part, torch.nn.RNNBase) for part in module.modules()) else 2
    for opset in IR_VERSIONS:
        file: Any = io.BytesIO()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # whether tracing was enough shows when the export is checked
                torch.onnx.export(module, (torch.zeros(rows, size),), file, opset_version=opset, **options)
            return onnx.load_from_string(file.getvalue())
        except Exception as error:  # torch's exporter has many kinds
            reason = str(error).partition("\n")[0][:300]
    raise VecrlError(f"The task's own actor cannot be written as ONNX ({reason}). Build it from other operations.")
