"""Tensors that are laid out as the simulator's table is."""

import torch

from vecrl.physics.engine import row_stride


def new_rows(width: int, like: torch.Tensor) -> torch.Tensor:
    """(envs, width) floats, with the environments last in memory, as the compiled step likes them."""
    with torch.inference_mode(False):
        return like.new_zeros(width, row_stride(len(like)), dtype=torch.float32)[:, : len(like)].T
