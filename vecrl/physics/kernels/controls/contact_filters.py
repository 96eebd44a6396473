"""The part of each link's contact force that comes from chosen other links, as a running mean like `contact_force`."""

import warp as wp

from ..algebra import add, mul, sub, zero3
from ..data import Workspace, read3, write
from ..mechanisms.turning import contact_wrench
from ..tables import ContactFilter, Model


@wp.func
def is_counted(chosen: ContactFilter, link: int, other_link: int) -> bool:
    if link < chosen.first_link or link >= chosen.end_link:
        return False
    return chosen.others[other_link + 1] != 0


@wp.func
def average_filtered_forces(model: Model, work: Workspace, block: int, contacts: int, earlier_steps: int) -> None:
    """It needs the contacts that the last step left, and adds them in the order of `average_forces`."""
    share = 1.0 / float(earlier_steps + 1)
    for index in range(model.contact_filters.shape[0]):
        chosen = model.contact_filters[index]
        rows = chosen.blocks[block]
        for link in range(chosen.end_link - chosen.first_link):
            kept = zero3()
            if earlier_steps > 0:
                kept = read3(rows, 3 * link) * (1.0 - share)
            write(rows, 3 * link, kept)
        for slot in range(contacts):
            first = work.contacts[slot].link
            second = work.contacts[slot].other_link
            pushes_first = is_counted(chosen, first, second)
            pushes_second = is_counted(chosen, second, first)
            if pushes_first or pushes_second:
                pull = contact_wrench(model, work, slot).linear * share
                if pushes_first:
                    row = 3 * (first - chosen.first_link)
                    write(rows, row, read3(rows, row) - pull)
                if pushes_second:
                    row = 3 * (second - chosen.first_link)
                    write(rows, row, read3(rows, row) + pull)
