"""Wraps generated source in a kernel for Warp to compile."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import warp as wp

from vecrl.compute.warp_runtime import start_warp


@functools.lru_cache(maxsize=32)
def kernel_for(source: str, width: int) -> Any:
    """Warp compiles it on first use, and keeps it in its cache."""
    start_warp()
    headers = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("lanes.h", "functions.h"))
    text = f"#define WIDTH {width}\n{headers}namespace fused {{\n{source}\n}}\n#undef WIDTH\n"
    module = wp.get_module(f"vecrl_task_step_{hashlib.sha256(text.encode()).hexdigest()[:16]}")
    module.options.update(
        extra_build_options=wp.ModuleBuildOptions(extra_cpu_preamble=text, extra_cuda_preamble=text),
        enable_backward=False,
        fuse_fp=False,  # a fused multiply-add rounds differently from torch's separate calls
    )

    @wp.func_native(
        "fused::run(which, env, (const unsigned long long*)addresses.data, (const long long*)numbers.data);"
    )
    def run(which: int, env: int, addresses: wp.array[wp.int64], numbers: wp.array[wp.int64]) -> None: ...

    @wp.kernel(module=module)
    def run_part(
        first: int, start: int, which: int, addresses: wp.array[wp.int64], numbers: wp.array[wp.int64]
    ) -> None:
        run(which, start + (first + wp.tid()) * width, addresses, numbers)

    return run_part
