"""Writes a policy as ONNX."""

import io
import warnings
from typing import Any

import onnx
import torch

from vecrl.deploy.origins import READINGS, Origin
from vecrl.deploy.tracer import Tracer
from vecrl.errors import VecrlError
from vecrl.learn.policy import Policy

OPSETS = (13, 17)  # the first is old enough for the runtimes on robots; a task's own module may need the second


class _Pure(torch.nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.policy.act(*inputs)


def _refuse_branches(policy: Policy, examples: tuple[torch.Tensor, ...]) -> None:
    """ONNX would hold only the side that the examples take."""
    tracer = Tracer()
    for example in examples:
        tracer.mark(example, Origin.of(READINGS))
    with tracer.following("actor"):
        policy.act(*examples)
    for branch in tracer.branches.values():
        raise VecrlError(f"The task's own actor cannot be written as ONNX: {branch}. Use torch.where.")


def to_onnx(policy: Policy) -> bytes:
    """From `obs`, (robots, observations), to `actions`. With a GRU, also from `memory` to `next_memory`."""
    sizes = {"obs": policy.num_observations} | ({"memory": policy.memory_size} if policy.gru else {})
    outputs = ["actions", "next_memory"][: len(sizes)]
    # The exporter keeps a recurrent module's first state as a constant, and only one row of it fits every batch.
    rows = 1 if any(isinstance(part, torch.nn.RNNBase) for part in policy.modules()) else 2
    examples = {name: torch.zeros(rows, size) for name, size in sizes.items()}
    _refuse_branches(policy.cpu(), tuple(examples.values()))
    return module_to_onnx(_Pure(policy), examples, outputs, {name: {0: "robots"} for name in (*sizes, *outputs)})


def module_to_onnx(
    module: torch.nn.Module, examples: dict[str, torch.Tensor], outputs: list[str], dynamic_axes: Any = None
) -> bytes:
    """`examples` are its inputs, by name."""
    options: Any = {
        "input_names": list(examples),
        "output_names": outputs,
        "dynamic_axes": dynamic_axes,
        "dynamo": False,
    }
    for opset in OPSETS:
        file: Any = io.BytesIO()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of branches on shapes, which the export's check covers
                torch.onnx.export(module.cpu().eval(), tuple(examples.values()), file, opset_version=opset, **options)
            onnx.checker.check_model(file.getvalue())
            return file.getvalue()
        except Exception as error:  # torch's exporter has many kinds
            reason = str(error).partition("\n")[0][:300]
    raise VecrlError(f"The task's own actor cannot be written as ONNX ({reason}). Build it from other operations.")
