"""Imports the kernel package once per lane width, and specialises its kernel for a model's size."""

import functools
import hashlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from vecrl.assets.hulls import MAX_HULL_VERTICES, USUAL_HULL_VERTICES
from vecrl.compute.warp_runtime import start_warp
from vecrl.physics import records
from vecrl.physics.model import Model
from vecrl.physics.records import FIRST_SAMPLE, LANE_SAMPLES, MAX_CORNERS


def _cpu_width() -> int:
    """One register with AVX-512 or AVX2, and two of NEON's. Wider only spills, and waits for the slowest lane."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    found = {*(extensions.get("baseline") or ()), *(extensions.get("found") or ())}
    return 16 if found & {"AVX512F", "X86_V4"} else 8


WIDTHS = (1, 8, 16)
CPU_WIDTH = _cpu_width()
CUDA_WIDTH = 1
CUDA_BLOCK_DIM = 32  # one warp, so that a few thousand environments spread over the whole card
USUAL_CONTACTS = 8  # on a plane: two flat feet. Other scenes have local memory for twice as many
LOCAL_POOL = 4096  # floats, up to which a CUDA thread has the pool in its local memory
DEBUG_VARIABLE = "VECRL_DEBUG"

_KERNELS = Path(__file__).parent / "kernels"
# A call would pass structs of vectors through memory, and would hide the local arrays' strides from the optimiser.
_INLINE_EVERYTHING = "#undef CUDA_CALLABLE\n#define CUDA_CALLABLE __attribute__((always_inline))\n"
# Warp's own indexing wraps negative indices and multiplies by a stride, which was half of all instructions. No index
# here is negative, and an array of structs has no gaps. Warp's calls pick these overloads, which are more specific.
_PLAIN_INDEXING = """
namespace wp {
template <class T> CUDA_CALLABLE inline T* address(const array_t<T>& items, int index) { return items.data + index; }
template <class T> CUDA_CALLABLE inline T* address(const array_t<T>& items, int i, int j) {
    return (T*)((char*)items.data + (long long)i * items.strides[0] + (long long)j * items.strides[1]);
}
template <class T> CUDA_CALLABLE inline void array_store(const array_t<T>& items, int index, T value) {
    *address(items, index) = value;
}
template <class T> CUDA_CALLABLE inline void array_store(const array_t<T>& items, int i, int j, T value) {
    *address(items, i, j) = value;
}
}
"""
# For `array[struct.field].member`, Warp 1.17 passes the field's address as the index.
_INDEX_BY_ADDRESS = """
namespace wp {
template <class T> CUDA_CALLABLE inline T* address(const array_t<T>& items, int* index) {
    return address(items, *index);
}
}
"""
_STRIDED_TABLE = """
namespace wp {
CUDA_CALLABLE inline Real* address(const array_t<Real>& rows, int row) {
    return (Real*)((char*)rows.data + (long long)row * rows.strides[0]);
}
}
"""
# Clang packs two numbers of Warp's own range into one register, and then tests the sign of the step at every turn.
_PLAIN_LOOPS = """
#ifndef __CUDACC__
namespace wp {
struct Loop { int next, end, step, padding[2]; };  // too long to be passed in registers
CUDA_CALLABLE inline Loop loop(int start, int end, int step = 1) { return {start, end, step}; }
CUDA_CALLABLE inline Loop loop(int end) { return {0, end, 1}; }
CUDA_CALLABLE inline int iter_next(Loop& it) { it.next += it.step; return it.next - it.step; }
}
CUDA_CALLABLE inline bool goes_on(const wp::Loop& it) { return it.step > 0 ? it.next < it.end : it.next > it.end; }
#define range_t Loop
#define range(...) loop(__VA_ARGS__)
#define iter_cmp goes_on
#endif
"""
# CUDA unrolls no loop whose counter it cannot follow, and then compiles in two thirds of the time.
_ROLLED_LOOPS = """
#ifdef __CUDACC__
CUDA_CALLABLE inline bool goes_on(wp::range_t& range) { asm volatile("" : "+r"(range.i)); return iter_cmp(range); }
#define iter_cmp goes_on
#endif
"""


class ListLengths(NamedTuple):
    """Of the arrays in `kernels.data.Lists`."""

    contacts: int
    tangents: int
    touches: int
    corners: int
    conjugate: int
    turnings: int
    pool: int

    @classmethod
    def needed(cls, model: Model, width: int, features: int) -> "ListLengths":
        """A block's list holds the contacts of all its lanes."""
        contacts = max(min(width * model.max_contacts, model.possible_contacts), 1)
        searches = model.terrain or model.collision.body_pairs
        largest = max(
            (shape.get("end_vertex", 0) - shape.get("first_vertex", 0) for shape in model.collision.shapes), default=0
        )
        vertices = next(size for size in (0, USUAL_HULL_VERTICES, MAX_HULL_VERTICES) if largest <= size)
        return cls(
            contacts=contacts,
            tangents=contacts if model.rules.cone == "pyramidal" else 1,
            touches=FIRST_SAMPLE + vertices + LANE_SAMPLES if searches or vertices else 4,
            corners=MAX_CORNERS if searches else 1,
            conjugate=len(model.dofs) if model.collision.body_pairs or model.ball_limits else 1,
            turnings=contacts if features & records.TURNING else 0,
            pool=divide_pool(model)[1] if features & records.MECHANISMS else 0,
        )


def divide_pool(model: Model) -> tuple[dict[str, tuple[int, int]], int]:
    """Returns the first `Real` and the length of each array in the pool, and the pool's own length."""
    item_bytes, places, reals = kernel_module(CUDA_WIDTH, "workspace").item_bytes, {}, 0
    for name, length in model.mechanisms.pool_lengths.items():
        places[name] = reals, length
        reals += length * item_bytes(name) // 4
    return places, reals


class LocalLists(NamedTuple):
    """The lengths of those that a CUDA thread has in its local memory."""

    contacts: int
    touches: int
    corners: int
    conjugate: int
    pool: int  # zero if it is too long for that


class Variant(NamedTuple):
    """All that is compiled into the kernel: which collision routines it has, and the lengths of its local arrays."""

    terrain: bool
    body_pairs: bool
    features: int  # bits of `records`
    trees: int
    bodies: int
    dofs: int
    checked: bool = False  # whether every index into an array is
    local_lists: LocalLists | None = None

    @classmethod
    def of(cls, model: Model, device: str) -> "Variant":
        variant = cls.roomy(model) if device == "cpu" else cls.tight(model)
        return variant._replace(checked=os.environ.get(DEBUG_VARIABLE, "0") not in ("", "0"))

    @classmethod
    def tight(cls, model: Model) -> "Variant":
        """For CUDA, which reserves local memory for every thread that could be resident."""
        routines = bool(model.terrain), bool(model.collision.body_pairs)
        needed = ListLengths.needed(model, CUDA_WIDTH, _features(model))
        contacts = min(needed.contacts, USUAL_CONTACTS * (1 + any(routines)))
        lists = LocalLists(
            contacts, needed.touches, needed.corners, needed.conjugate, needed.pool * (needed.pool <= LOCAL_POOL)
        )
        return cls(
            *routines,
            _features(model),
            max(len(model.trees), 1),
            len(model.bodies),
            max(len(model.dofs), 1),
            False,
            lists,
        )

    @classmethod
    def roomy(cls, model: Model) -> "Variant":
        """For CPUs, where spare room lets most scenes share a compiled kernel, and each launch is handed its lists."""
        bodies, dofs = 20, 32
        while bodies < len(model.bodies) or dofs < len(model.dofs):
            bodies, dofs = 2 * bodies, 2 * dofs
        mechanisms = (records.MECHANISMS | records.TURNING) * model.has_mechanisms
        routines = bool(model.terrain), bool(model.collision.body_pairs or mechanisms)
        return cls(*routines, records.ALL_FEATURES | mechanisms, bodies, bodies, dofs)


def _features(model: Model) -> int:
    touches, pyramidal = model.possible_contacts > 0, model.rules.cone == "pyramidal"
    needed = {
        records.CONTACTS: touches,
        records.CONES: touches and not pyramidal,
        records.PYRAMIDS: touches and pyramidal,
        records.COUPLING: model.collision.body_pairs or model.ball_limits,
        records.HULLS: model.collision.vertices,
        records.FREE_ROOTS: any(tree["first_joint"] > tree["first_dof"] for tree in model.trees),
        records.BALL_JOINTS: any(body["end_dof"] - body["first_dof"] == 3 for body in model.bodies),
        records.LATE_DAMPING: model.rules.joint_damping == "after_solve",
        records.SCALES: any("scale_row" in body for body in model.bodies),
        records.MECHANISMS: model.has_mechanisms,
        records.TURNING: model.collision.resists_turning,
    }
    return sum(feature for feature, is_needed in needed.items() if is_needed)


def kernel_module(width: int, name: str) -> Any:
    """Returns a module of `kernels/`, from the copy of that package in which `Real` has `width` lanes."""
    _import_every_width()
    return importlib.import_module(f"{__package__}.lanes{width}.{name}")


@functools.cache
def _import_every_width() -> None:
    """Each overloads Warp's builtins, and a cache key covers all overloads. It must not depend on which are in use."""
    for width in WIDTHS:
        spec = importlib.util.spec_from_file_location(f"{__package__}.lanes{width}", _KERNELS / "__init__.py")
        assert spec is not None
        assert spec.loader is not None
        copy = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(copy)
        vars(copy)["WIDTH"] = width
        importlib.import_module(f"{spec.name}.lanes")


@functools.cache
def step_kernel(width: int, variant: Variant) -> Any:
    numbers = (width, *variant[:-1], *(variant.local_lists or ()))
    name = "_".join(["vecrl_step", *(str(int(number)) for number in numbers)])
    return kernel_module(width, "step").make_kernel(_module(name, width, variant.checked, variant.features), variant)


@functools.cache
def heights_kernel(width: int, checked: bool = False) -> Any:
    return kernel_module(width, "heights").make_kernel(_module(f"vecrl_heights_{width}_{checked:d}", width, checked))


def dynamics_kernel(width: int, variant: Variant) -> Any:
    sizes = Variant(False, False, records.ALL_FEATURES, variant.trees, variant.bodies, variant.dofs, variant.checked)
    return _dynamics_kernel(width, sizes)


@functools.cache
def _dynamics_kernel(width: int, sizes: Variant) -> Any:
    name = f"vecrl_dynamics_{width}_{sizes.trees}_{sizes.bodies}_{sizes.dofs}_{sizes.checked:d}"
    return kernel_module(width, "controls.dynamics").make_kernel(_module(name, width, sizes.checked), sizes)


def _module(name: str, width: int, checked: bool, features: int = records.ALL_FEATURES) -> Any:
    start_warp()
    # Warp's cache key misses functions that are reached only through an operator, so it is given all the sources.
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_KERNELS.rglob("*.py"))))
    indexing = ("" if checked else _STRIDED_TABLE + _PLAIN_INDEXING) + _INDEX_BY_ADDRESS
    loops = "" if features & records.CONTACTS else _ROLLED_LOOPS  # with no contacts, physics is little of a step
    lanes = kernel_module(width, "lanes").PREAMBLE
    preamble = f"// {sources.hexdigest()}\n#define LANES_FEATURES {features}\n{lanes}{indexing}{_PLAIN_LOOPS}{loops}"
    return configure(name, preamble, checked)


def configure(name: str, preamble: str = _PLAIN_INDEXING, checked: bool = False) -> Any:
    """Gives the Warp module of that name the options of all our kernels, and returns it."""
    _import_every_width()
    module = wp.get_module(name)
    module.options.update(
        extra_build_options=wp.ModuleBuildOptions(
            extra_cpu_preamble=_INLINE_EVERYTHING + preamble, extra_cuda_preamble=preamble
        ),
        enable_backward=False,
        fuse_fp=False,  # a fused multiply-add rounds differently, and each compiler fuses different pairs
        max_unroll=0,
    )
    if checked:
        module.options.update(mode="debug")
    return module
