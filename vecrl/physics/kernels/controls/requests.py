"""The upkeep of the rows that only controllers use."""

import warp as wp

from ..data import Table
from ..lanes import Real, any_positive, if_positive, larger, real
from ..tables import Model


@wp.func
def clear_optional_state(model: Model, table: Table, resetting: Real) -> None:
    row = model.row
    if any_positive(table[row.has_velocity_targets] + table[row.has_placed_forces] + table[row.has_force_sensor]):
        for index in range(model.optional_rows[0], model.optional_rows[1]):
            table[index] = if_positive(resetting, real(0.0), table[index])


@wp.func
def note_restitution(model: Model, table: Table) -> None:
    most = real(0.0)
    for link in range(model.links.shape[0]):
        most = larger(most, table[model.row.restitution + link])
    table[model.row.most_restitution] = most
