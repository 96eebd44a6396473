"""What the step asks of this package before its solve."""

import warp as wp

from ..data import Table, Workspace
from ..lanes import inlined_func
from ..tables import Model
from ..workspace import part
from .equalities import make_coupling_rows, make_weld_rows
from .fluid import add_fluid_forces
from .lines import measure_transmissions
from .tendons import make_drive_rows, make_tendon_rows


@wp.func
def divide_pool(model: Model, work: Workspace) -> None:
    places = model.mechanisms.places
    pool = work.pool
    work.islands = part(work.islands, pool, places.islands)
    work.levers = part(work.levers, pool, places.levers)
    work.columns = part(work.columns, pool, places.columns)
    work.readings = part(work.readings, pool, places.readings)
    work.rows = part(work.rows, pool, places.rows)
    work.jacobian = part(work.jacobian, pool, places.jacobian)
    work.arms = part(work.arms, pool, places.arms)
    work.drags = part(work.drags, pool, places.drags)
    work.solution = part(work.solution, pool, places.solution)
    work.masses = part(work.masses, pool, places.masses)
    work.matrix = part(work.matrix, pool, places.matrix)


@inlined_func
def make_rows(model: Model, table: Table, work: Workspace) -> None:
    """It needs the frames, and the accelerations that RNEA left in `motion`."""
    add_fluid_forces(model, work)
    make_weld_rows(model, table, work)
    measure_transmissions(model, table, work)
    make_coupling_rows(model, table, work)
    make_tendon_rows(model, table, work)
    make_drive_rows(model, table, work)
