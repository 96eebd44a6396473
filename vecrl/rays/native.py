"""Hands the C++ that casts rays to Warp, which compiles it for CPUs and for CUDA.

It is not in Warp's dialect, since the physics' `Real` has no integers and no masks, which a march over a grid needs.
"""

from collections.abc import Mapping
from pathlib import Path

from vecrl.physics import compiler

KINDS = {"sphere": 0, "capsule": 1, "box": 2, "cylinder": 3, "hull": 4}
HEADERS = [Path(__file__).with_name(f"{name}.h") for name in ("lanes", "shapes", "meshes", "terrain", "cast")]


def configure(module: str, header: Path, constants: Mapping[str, float] | None = None) -> None:
    """Lets the kernels of a Warp module call `header`, which may use the rest and `constants`."""
    values = {kind.upper(): code for kind, code in KINDS.items()} | dict(constants or {})
    lines = [f"constexpr {type(value).__name__} {name} = {value!r};" for name, value in values.items()]
    sources = [path.read_text(encoding="utf-8") for path in (*HEADERS, header)]
    preamble = "\n".join([f"#define CPU_LANES {compiler.CPU_WIDTH}", "namespace rays {", *lines, "}", *sources])
    compiler.configure(module, preamble).mark_modified()
