"""The physics, written once for any lane width. `vecrl.physics.compiler` imports this package once per width.

Every spatial quantity is along the world's axes and about its own body's origin. So moving between bodies is a
shift with no rotation, and precision depends neither on where a robot stands nor on how long its limbs are.

Rules for code in this package:

- Import with relative names only.
- Import `add`, `sub` and `mul` from `algebra` wherever a struct meets an operator: Warp finds them by name.
- Use only + - * /, `sqrt` and `fused`. They are exactly rounded, which is what makes every device give the same bits.
- Where time matters, write a sum of products with `fused`, or with the `add_` functions of `algebra`.
- Branch on the model, or on `any_less` to skip work that changes no lane. Choose between values with `if_less`.
- Ask `compiled_with` before a branch that only some scenes take, so that CUDA can leave it out.
- Some work arrays share their memory. Read `workspace.SHARES_WITH` before using one in another stage.
- Look-ups and searches run lane by lane on plain floats. A lane's result must not depend on which others are active.
- Never index from the end, and keep every array but the table contiguous: `compiler` relies on both.
"""

WIDTH = 1  # the importer sets this before it loads any module of the package
