"""Finds all the memory that a launch's packed arguments lead to, and gives each buffer an address of the machine's."""

import ctypes
from typing import NamedTuple

import numpy as np
import torch
import warp as wp
from warp._src.types import array_t

from tests.ptx.assembler import address_of

CUDA_ALIGNMENT = 256  # of an allocation. A CPU's is less, so what is aligned here is aligned there


class Mesh(ctypes.Structure):
    """`wp::Mesh` of Warp's mesh.h, which a mesh's id points to, with its BVH. Rays follow no unnamed pointer."""

    _fields_ = (
        *((name, array_t) for name in ("points", "velocities", "indices")),
        ("_bounds", ctypes.c_uint64 * 3),
        *((name, ctypes.c_int) for name in ("num_points", "num_tris")),
        *((name, ctypes.c_uint64) for name in ("node_lowers", "node_uppers", "_parents", "_counts", "primitives")),
        *((name, ctypes.c_int) for name in ("max_depth", "max_nodes", "num_nodes", "num_leaves")),
        ("root", ctypes.c_uint64),
    )


class Buffer(NamedTuple):
    name: str
    address: int
    bytes: np.ndarray
    pitch: int  # if it has gaps, only the first `row` of each `pitch` bytes belong to it
    row: int
    holds_floats: bool
    is_scratch: bool

    def values(self):
        """A live view, without the gaps."""
        shape = (-(-self.bytes.size // self.pitch), self.row) if self.pitch else (1, self.bytes.size)
        rows = np.lib.stride_tricks.as_strided(self.bytes, shape, (self.pitch, 1))
        return rows.view(np.float32) if self.holds_floats else rows


class Memory:
    """`scratch` are the Warp arrays whose contents mean nothing when a launch starts.

    `addressed` are the tensors that the argument `addresses` points to.
    """

    def __init__(self, kernel, packed, first_region, scratch=(), addressed=()):
        self._addressed = addressed
        self.buffers, self._first_region, self._scratch = [], first_region, scratch
        self.parameters = [np.frombuffer(bytearray(argument), np.uint8) for argument in packed]
        for argument, copy in zip(kernel.adj.args, self.parameters[1:], strict=True):  # the first is the launch's size
            self._relocate(argument.label, argument.type, copy)

    def new_shadows(self):
        """Each buffer's bits that were never written, and its bytes' users, which overlapping buffers share."""
        starts = [buffer.bytes.ctypes.data for buffer in self.buffers]
        places, total, end = {}, 0, 0
        for start, index in sorted(zip(starts, range(len(starts)), strict=True)):
            end = max(end, start)
            places[index] = total - (end - start)
            growth = max(start + self.buffers[index].bytes.size - end, 0)
            total, end = total + growth, end + growth
        users = np.zeros(total, np.int32)
        return [
            (np.full(buffer.bytes.size, 255, np.uint8) if buffer.is_scratch else None, users[places[index] :])
            for index, buffer in enumerate(self.buffers)
        ]

    def _relocate(self, name, kind, copy):
        """Replaces each pointer in `copy`, which holds a `kind`."""
        if _is_array(kind):
            self._relocate_array(name, kind.dtype, array_t.from_buffer(copy))
        elif _is_struct(kind):
            for field, variable in kind.vars.items():
                self._relocate(f"{name}.{field}", variable.type, copy[getattr(kind.ctype, field).offset :])
        elif _is_mesh(name, kind):
            self._relocate_mesh(name, ctypes.c_uint64.from_buffer(copy))

    def _relocate_array(self, name, dtype, array):
        if not array.data:
            return
        item, shape = wp.types.type_size_in_bytes(dtype), array.shape[: array.ndim]
        size, pitch, row = item if all(shape) else 0, 0, 0
        for stride, length in sorted(zip(array.strides, shape, strict=False)):
            if size and length > 1:
                pitch, row = (stride, size) if stride > size else (pitch, row)
                size += stride * (length - 1)
        contents = _bytes_at(array.data, size)
        if name == "addresses":
            storages = [(tensor.untyped_storage(), tensor.dtype == torch.float32) for tensor in self._addressed]
            places = [
                self._add(f"memory {number}", _bytes_at(each.data_ptr(), each.nbytes()), holds_floats=holds_floats)
                for number, (each, holds_floats) in enumerate(storages)
            ]
            contents = np.array(places, np.uint64).view(np.uint8)
        elif _has_pointers(name, dtype):
            contents = contents.copy()
            for index in range(size // item):
                self._relocate(f"{name}[{index}]", dtype, contents[index * item :])
        holds_floats = getattr(dtype, "_wp_scalar_type_", dtype) is wp.float32 or hasattr(dtype, "lanes")
        array.data = self._add(name, contents, pitch, row, holds_floats)

    def _relocate_mesh(self, name, pointer):
        if not pointer.value:
            return
        contents = _bytes_at(pointer.value, ctypes.sizeof(Mesh)).copy()
        mesh = Mesh.from_buffer(contents)
        assert 0 < mesh.num_nodes <= mesh.max_nodes < 2 * mesh.num_tris, "Warp has changed its Mesh"
        self._relocate_array(f"{name}.points", wp.vec3, mesh.points)
        self._relocate_array(f"{name}.indices", wp.int32, mesh.indices)
        nodes = 16 * mesh.num_nodes
        sizes = {"node_lowers": nodes, "node_uppers": nodes, "primitives": 4 * mesh.num_tris, "root": 4}
        for field, size in sizes.items():
            setattr(mesh, field, self._add(f"{name}.{field}", _bytes_at(getattr(mesh, field), size)))
        pointer.value = self._add(name, contents)

    def _add(self, name, contents, pitch=0, row=0, holds_floats=False):
        start = contents.ctypes.data
        address = address_of(self._first_region + len(self.buffers), start % CUDA_ALIGNMENT)
        is_scratch = any(array.ptr and array.ptr <= start < array.ptr + array.capacity for array in self._scratch)
        self.buffers.append(Buffer(name, address, contents, pitch, row, holds_floats, is_scratch))
        return address


def _bytes_at(pointer, size):
    return np.ctypeslib.as_array(ctypes.cast(pointer, ctypes.POINTER(ctypes.c_uint8)), (size,))


def _is_array(kind):
    return hasattr(kind, "ndim")


def _is_struct(kind):
    return wp.types.type_is_struct(kind)


def _is_mesh(name, kind):
    return kind is wp.uint64 and name.endswith("mesh")


def _has_pointers(name, kind):
    if _is_struct(kind):
        return any(_has_pointers(field, variable.type) for field, variable in kind.vars.items())
    return _is_array(kind) or _is_mesh(name, kind)
