"""Products with a dof's motion subspace S, which is purely angular or purely linear at its body's origin."""

import warp as wp

from vecrl.physics.records import FREE_ROOTS

from .algebra import Spatial, SpatialMatrix, add_scaled, inner, mul, transposed
from .data import Workspace
from .lanes import Real, compiled_with
from .tables import Model, Tree


@wp.func
def has_free_root(tree: Tree) -> bool:
    return compiled_with(FREE_ROOTS) and tree.first_joint > tree.first_dof


@wp.func
def add_dof_motion(model: Model, work: Workspace, dof: int, motion: Spatial, rate: Real) -> Spatial:
    if model.dofs[dof].is_rotational != 0:
        return Spatial(add_scaled(motion.angular, work.axis[dof], rate), motion.linear)
    return Spatial(motion.angular, add_scaled(motion.linear, work.axis[dof], rate))


@wp.func
def project_on_dof(model: Model, work: Workspace, dof: int, wrench: Spatial) -> Real:
    """S^T f: the generalised force."""
    if model.dofs[dof].is_rotational != 0:
        return inner(work.axis[dof], wrench.angular)
    return inner(work.axis[dof], wrench.linear)


@wp.func
def dof_column(model: Model, work: Workspace, dof: int, m: SpatialMatrix) -> Spatial:
    """I S: the force that a unit acceleration of the dof needs."""
    axis = work.axis[dof]
    if model.dofs[dof].is_rotational != 0:
        return Spatial(m.angular * axis, transposed(m.coupling) * axis)
    return Spatial(m.coupling * axis, m.linear * axis)
