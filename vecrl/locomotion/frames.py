"""Moves vectors between the world's frame and a body's."""

import torch


def rotate(quat: torch.Tensor, vectors: torch.Tensor, *, inverse: bool = False) -> torch.Tensor:
    """From a body's frame to the world's, or back. `quat` is (..., 4), and `vectors` broadcasts to (..., 3)."""
    axis, vectors = torch.broadcast_tensors(-quat[..., :3] if inverse else quat[..., :3], vectors)
    twice_across = 2 * torch.linalg.cross(axis, vectors)
    return vectors + quat[..., 3:] * twice_across + torch.linalg.cross(axis, twice_across)


def heading(quat: torch.Tensor) -> torch.Tensor:
    """(..., 2): the unit vector along the ground in which a body's x axis points."""
    x, y, z, w = quat.unbind(-1)
    along, across = 1 - 2 * (y * y + z * z), 2 * (x * y + w * z)
    return torch.stack([along, across], dim=-1) / torch.hypot(along, across).clamp_min(1e-6)[..., None]
