"""Copies a model into the kernels' structs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import warp as wp

from vecrl.physics.busy_rows import busy_rows
from vecrl.physics.compiler import divide_pool, kernel_module
from vecrl.physics.layout import OPTIONAL_STATE, STATE
from vecrl.physics.model import Model
from vecrl.physics.records import Record

ALIGNMENT = 64  # bytes, of the widest vector


def model_struct(model: Model, tables: Any, device: str) -> Any:
    """`tables` is the kernels' module of that name."""
    collision, rules = model.collision, model.rules
    optional = [model.layout.rows[name] for name in OPTIONAL_STATE]
    record = {
        **{name: getattr(model, name) for name in ("trees", "forest", "bodies", "dofs", "links", "parts", "frames")},
        "joint_dofs": model.joint_dofs,
        **{name: getattr(collision, name) for name in ("shapes", "vertices", "pairs", "body_pairs", "touching_links")},
        "busy_rows": busy_rows(model) if device == "cpu" else [],
        **{name: _damping_steps(getattr(rules, name), model.dt) for name in ("joint_damping", "drive_damping")},
        "follows_mujoco": model.blueprint.follows_mujoco,
        "stable_share": model.blueprint.stable_share,
        "armature_share": model.blueprint.armature_share,
        "slowest_tumble": (model.blueprint.slowest_tumble / model.dt) ** 2 or -1.0,
        "initial_state": model.initial[: model.layout.row_count(STATE)],
        "row": {name: rows.start for name, rows in model.layout.rows.items()},
        "optional_rows": (optional[0].start, optional[-1].stop),
        "dt": model.dt,
        "max_contacts": model.max_contacts,
        "ball_limits": model.ball_limits,
        "pyramidal": rules.cone == "pyramidal",
        "impedance_ratio": rules.impedance_ratio,
        "mechanisms": model.mechanisms.record | {"places": divide_pool(model)[0]},
    }
    struct = as_struct(record, tables.ModelTables, device)
    both = [as_struct(each or {}, tables.TerrainTables, device) for each in (model.terrain, model.scenery)]
    terrains = struct.terrains = wp.array(both, dtype=tables.TerrainTables, device=device)
    terrains.pointed_to = both  # the array holds only the addresses of their tables, and would let them be freed
    return struct


def _damping_steps(rule: str, dt: float) -> Record:
    steps = {when: dt * (rule == when) for when in ("in_solve", "after_solve")}
    return steps | {"unsteadiness": 2 * dt if rule == "explicit" else -dt}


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
    """A CPU shares a NumPy array of the right type, since a terrain's are hundreds of megabytes."""
    if not len(values):
        return wp.empty(0, dtype, device)
    if not hasattr(dtype, "numpy_dtype"):
        entries = np.ascontiguousarray(values)
    elif isinstance(values, np.ndarray):  # a struct of floats alone
        entries = np.ascontiguousarray(values, np.float32).ravel().view(np.dtype(dtype.numpy_dtype()))
    else:
        entries = np.zeros(len(values), dtype.numpy_dtype())
        _fill(entries, values)
    return wp.array(entries, dtype=dtype, device=device, copy=device != "cpu")


def _fill(entries: Any, records: Sequence[Record]) -> None:
    """A field at a time, since a scene can have 100,000 pairs. Those share most of their inner records."""
    for name in entries.dtype.names:
        places = [index for index, record in enumerate(records) if name in record]
        values = [records[index][name] for index in places]
        if entries.dtype[name].names:
            _, firsts, which = np.unique(np.array(list(map(id, values))), return_index=True, return_inverse=True)
            distinct = np.zeros(len(firsts), entries.dtype[name])
            _fill(distinct, [values[index] for index in firsts])
            entries[name][places] = distinct[which]
        elif places:
            entries[name][places] = values
