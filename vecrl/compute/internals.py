"""The private names of torch and Python that following a step needs. An upgrade that moves one is mended here."""

import sys
from typing import Any

from torch import _C

COMPOSITE = _C.DispatchKey.CompositeImplicitAutograd
without_torch_function = _C.DisableTorchFunction
has_storage = _C._has_storage
frame_above = sys._getframe  # that many calls up


def parameters_of(operation: Any) -> Any:
    return operation._schema.arguments


def is_composite(operation: Any) -> bool:
    """Whether torch defines it by other operations."""
    return bool(_C._dispatch_has_kernel_for_dispatch_key(operation.name(), COMPOSITE))


def script_attributes(module: Any) -> Any:
    """The names and values that the C++ side of a TorchScript module holds."""
    return _C._jit_debug_module_iterators(module)["named_attributes"]  # type: ignore[attr-defined]
