"""Copies a model into the kernels' structs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import warp as wp

from vecrl.physics.compiler import kernel_module
from vecrl.physics.layout import STATE
from vecrl.physics.model import Model
from vecrl.physics.records import Record

ALIGNMENT = 64  # bytes, of the widest vector


def model_struct(model: Model, tables: Any, device: str) -> Any:
    """`tables` is the kernels' module of that name."""
    collision, rules = model.collision, model.rules
    damping = {
        name: {when: model.dt * (getattr(rules, name) == when) for when in ("in_solve", "after_solve")}
        for name in ("joint_damping", "drive_damping")
    }
    record = {
        **{name: getattr(model, name) for name in ("trees", "forest", "bodies", "dofs", "links", "frames")},
        **{name: getattr(collision, name) for name in ("shapes", "vertices", "pairs", "body_pairs")},
        **damping,
        "initial_state": model.initial[: model.layout.row_count(STATE)],
        "row": {name: rows.start for name, rows in model.layout.rows.items()},
        "dt": model.dt,
        "max_contacts": model.max_contacts,
        "ball_limits": model.ball_limits,
        "pyramidal": rules.cone == "pyramidal",
        "impedance_ratio": rules.impedance_ratio,
    }
    struct = as_struct(record, tables.ModelTables, device)
    terrain = as_struct(model.terrain or {}, tables.TerrainTables, device)
    terrains = struct.terrains = wp.array([terrain], dtype=tables.TerrainTables, device=device)
    terrains.pointed_to = terrain  # the array holds only the addresses of its tables, and would let them be freed
    return struct


def floors(model: Model, device: str) -> Any:
    """Each plane that faces up, as its slopes along x and y and its height at the origin."""
    normals = [pose.rotation[:, 2] / pose.rotation[2, 2] for pose in model.floors]
    rows = [(-normal[0], -normal[1], normal @ pose.pos) for normal, pose in zip(normals, model.floors, strict=True)]
    return wp.array(np.reshape(rows, (-1, 3)), dtype=wp.vec3, device=device)


class ScratchLists:
    """The `Lists` of one launch. On a CPU, pages that no contact reaches are never touched."""

    def __init__(self, width: int, lengths: Mapping[str, int], device: str) -> None:
        kind, workspace = kernel_module(width, "data").Lists, kernel_module(width, "workspace")
        self.struct = kind()
        self._memory = []
        for name, length in lengths.items():
            size, dtype = workspace.item_bytes(name), kind.vars[name].type.dtype
            memory = wp.empty((length + -(-ALIGNMENT // size), size), dtype=wp.uint8, device=device)
            address = memory.ptr + -memory.ptr % ALIGNMENT
            self._memory.append(memory)
            array = wp.array(ptr=address, dtype=dtype, shape=(length,), strides=(size,), device=device)
            setattr(self.struct, name, array)


def as_struct(record: Record, kind: Any, device: str) -> Any:
    """What a record leaves out is zero."""
    struct = kind()
    for name, value in record.items():
        field = kind.vars[name].type
        if hasattr(field, "vars"):
            value = _array(value, field.dtype, device) if hasattr(field, "ndim") else as_struct(value, field, device)
        else:
            value = field(*value) if np.ndim(value) else np.asarray(value).item()
        setattr(struct, name, value)
    return struct


def _array(values: Any, dtype: Any, device: str) -> Any:
    if not hasattr(dtype, "numpy_dtype"):
        return wp.array(np.asarray(values), dtype=dtype, device=device) if len(values) else wp.empty(0, dtype, device)
    structured = np.zeros(len(values), dtype.numpy_dtype())
    if isinstance(values, np.ndarray):  # a struct of floats alone
        structured.view(np.float32)[:] = values.ravel()
    else:
        for index, record in enumerate(values):
            _fill(structured[index], record)
    return wp.array(structured, dtype=dtype, device=device)


def _fill(entry: Any, record: Record) -> None:
    for name, value in record.items():
        if isinstance(value, dict):
            _fill(entry[name], value)
        else:
            entry[name] = value
