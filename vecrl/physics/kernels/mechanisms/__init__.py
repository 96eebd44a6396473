"""What acts beyond a tree of joints: equalities, tendons, drives of their own, fluids, and friction against turning.

Each but the last two is a row: a sparse Jacobian over the dofs, with a cost. Rows close loops, which the ABA cannot
represent, so a scene with any of these is solved with Newton's matrix written out. Only such scenes compile this code.
"""
