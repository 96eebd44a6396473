"""The one time in an iteration at which the host waits for a GPU."""

import time
from collections.abc import Mapping, Sequence

import torch


def to_host(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Those on the CPU are returned as they are."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    for device in {tensor.device for tensor in tensors if tensor.is_cuda}:
        torch.cuda.current_stream(device).synchronize()
    return copies


class Moment:
    """When a device reaches this point of its work."""

    def __init__(self, device: torch.device) -> None:
        self.time, self.event = time.perf_counter(), None
        if device.type == "cuda":
            self.event = torch.cuda.Event(enable_timing=True)
            self.event.record(torch.cuda.current_stream(device))

    def seconds_until(self, later: "Moment") -> float:
        """Ask once the device has passed both."""
        if self.event and later.event:
            return self.event.elapsed_time(later.event) / 1000
        return later.time - self.time


class Packer:
    """Copies many small tensors as two: one of floats and one of whole numbers."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        floats = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
        self._kinds = floats, {name: tensor for name, tensor in tensors.items() if name not in floats}
        self._flat = [[tensor.view(-1) for tensor in kind.values()] for kind in self._kinds]

    def pack(self) -> list[torch.Tensor]:
        return [torch.cat(pieces) for pieces in self._flat]

    def unpack(self, packed: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        return {
            name: piece.view(tensor.shape)
            for kind, flat in zip(self._kinds, packed, strict=True)
            for (name, tensor), piece in zip(kind.items(), flat.split([t.numel() for t in kind.values()]), strict=True)
        }
