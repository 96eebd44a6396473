"""Describes an MLP to dense.h, and gives it room to work in."""

from typing import Any

from torch import nn

from vecrl.learn.cpu.jobs import padded, struct
from vecrl.learn.networks import activation_number, linear_layers

CHUNK_ROWS = 64  # as in the header
ROWS_PER_WORKER = 256  # with fewer, waking a thread costs more than it saves


def described(network: nn.Sequential, threads: int, shards: int = 0) -> Any:
    """Its parameters and their gradients must stay where they are."""
    linears, rows = linear_layers(network), threads * CHUNK_ROWS
    layers, x = [], padded(rows, linears[0].in_features)
    normalizes = any(isinstance(part, nn.LayerNorm) for part in network)
    for linear in linears:
        inputs, outputs = linear.in_features, linear.out_features
        layer = struct("Layer", inputs=inputs, outputs=outputs, weight=linear.weight, bias=linear.bias, x=x)
        layer.set(weight_gradient=linear.weight.grad, bias_gradient=linear.bias.grad)
        layer.set(by_input=padded(inputs + 1, outputs), by_output=padded(outputs, inputs))
        x = padded(rows, outputs)
        layer.set(normalized=padded(rows * normalizes, outputs))
        layers.append(layer.set(y=x, slopes=padded(rows, outputs), gradients=padded(shards * (inputs + 1), outputs)))
    return struct(
        "Network", activation=activation_number(network), depth=len(layers), normalizes=normalizes, layers=layers
    )


def chunks(rows: int) -> tuple[int, int]:
    """How many there are, and how many threads they are worth."""
    return -(-rows // CHUNK_ROWS), rows // ROWS_PER_WORKER
