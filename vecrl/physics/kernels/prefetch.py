"""Brings the next block's rows into a CPU's cache while the solver works on this one.

Each row of a block is in a page of its own, so the processor cannot foresee them, and would wait for each in turn.
"""

import warp as wp

from vecrl.physics.records import ROWS_AT_ONCE

from . import WIDTH
from .data import Table, Workspace
from .lanes import prefetch
from .tables import Model


@wp.func
def fetch_ahead(model: Model, work: Workspace) -> None:
    """Asks for a few rows. More at once would take up the buffers that the solver's own loads need."""
    if wp.static(WIDTH > 1):  # noqa: SIM102
        if work.rows_fetched < model.busy_rows.shape[0]:
            for index in range(ROWS_AT_ONCE):
                prefetch(work.next_table, model.busy_rows[work.rows_fetched + index])
            work.rows_fetched = work.rows_fetched + ROWS_AT_ONCE


@wp.func
def fetch_the_rest(model: Model, work: Workspace) -> None:
    for index in range(work.rows_fetched, model.busy_rows.shape[0]):
        prefetch(work.next_table, model.busy_rows[index])


@wp.func
def plan_fetch(model: Model, work: Workspace, table: Table, is_wanted: bool) -> None:
    work.next_table = table
    work.rows_fetched = wp.where(is_wanted, 0, model.busy_rows.shape[0])
