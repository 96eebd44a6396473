"""Where PTX means something else than the C++ that runs it would, and where what was never written starts to matter."""

from types import SimpleNamespace

import pytest
import warp as wp

from tests.ptx import machine
from tests.ptx.assembler import Program, PtxError
from tests.ptx.memory import Memory

pytestmark = pytest.mark.ptx

NAN, ONE, MINUS_ZERO, HUGE = "0f7FC00001", "0f3F800000", "0f80000000", "0f7F000000"
NEVER_WRITTEN = "ld.local.u32 %r2, [frame]; setp.eq.s32 %p2, %r2, 0;"


def result_of(code):
    """Runs one thread, and returns the bits that it leaves in %r1."""
    program = Program(
        ".entry one(.param .u64 size, .param .align 8 .b8 out[56]) { .local .align 8 .b8 frame[8];"
        f"{code}; ld.param.u64 %rd9, [out]; st.global.u32 [%rd9], %r1; ret;\n}}"
    )
    out = wp.zeros(1, wp.uint32, "cpu")
    kernel = SimpleNamespace(adj=SimpleNamespace(args=[SimpleNamespace(label="out", type=out)]))
    machine.run(program, "one", Memory(kernel, [bytes(8), out.__ctype__()], len(program.variables) + 1), 1, 1)
    return int(out.numpy()[0])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"cvt.rzi.s32.f32 %r1, {NAN}", 0),
        (f"cvt.rzi.s32.f32 %r1, {HUGE}", 0x7FFFFFFF),
        ("cvt.rzi.s32.f32 %r1, 0fFF000000", 0x80000000),
        ("cvt.rzi.u32.f32 %r1, 0fC0000000", 0),
        (f"min.f32 %r1, {ONE}, {NAN}", 0x3F800000),
        (f"max.f32 %r1, {NAN}, {ONE}", 0x3F800000),
        (f"min.f32 %r1, 0f00000000, {MINUS_ZERO}", 0x80000000),
        (f"add.rn.f32 %r1, {NAN}, {ONE}", 0x7FFFFFFF),
        (f"mul.rn.f32 %r1, 0f00000001, {ONE}", 1),
        ("fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000),
        (f"setp.ne.f32 %p1, {NAN}, {ONE}; selp.u32 %r1, 1, 0, %p1", 0),
        (f"setp.geu.f32 %p1, {NAN}, {ONE}; selp.u32 %r1, 1, 0, %p1", 1),
        ("shl.b32 %r1, 1, 64", 0),
        ("shr.s32 %r1, -8, 64", 0xFFFFFFFF),
        ("shr.u32 %r1, -8, 28", 15),
        ("mul.hi.s32 %r1, -2, 3", 0xFFFFFFFF),
        ("rem.s32 %r1, -7, 4", 0xFFFFFFFD),
        ("bfe.s32 %r1, 0x0E0, 4, 4", 0xFFFFFFFE),
        ("bfi.b32 %r1, 0xFF, 0x1000, 4, 4", 0x10F0),
        (f"{NEVER_WRITTEN} selp.b32 %r1, 5, %r2, 1", 5),
        (f"{NEVER_WRITTEN} and.pred %p1, %p2, 0; selp.b32 %r1, 5, 6, %p1", 6),
        (f"{NEVER_WRITTEN} or.pred %p1, %p2, 1; selp.b32 %r1, 5, 6, %p1", 5),
        ("st.local.u8 [frame], 7; ld.local.u64 %rd1, [frame]; cvt.u32.u8 %r1, %rd1", 7),
    ],
)
def test_an_instruction_gives_what_a_card_would(code, expected):
    assert result_of(code) == expected


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (f"{NEVER_WRITTEN} @%p2 ret", "branches on"),
        (f"{NEVER_WRITTEN} and.pred %p1, %p2, 1; @!%p1 ret", "branches on"),
        (f"{NEVER_WRITTEN} mad.wide.s32 %rd1, %r2, 4, frame; st.local.u32 [%rd1], 0", "takes an address from"),
        (f"{NEVER_WRITTEN} mul.rn.f32 %r1, %r2, 0f00000000", "stores"),
        (f"{NEVER_WRITTEN} selp.b32 %r1, 5, 6, %p2", "stores"),
        ("st.local.u8 [frame], 7; ld.local.u32 %r1, [frame]", "stores"),
        ("add.s32 %r1, %r3, 1", "stores"),
        ("div.s32 %r1, 1, 0", "stores"),
    ],
)
def test_what_was_never_written_may_decide_nothing(code, complaint):
    with pytest.raises(PtxError, match=f"{complaint} something that was never written"):
        result_of(code)
