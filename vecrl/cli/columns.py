"""Plain text in columns."""

import sys
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from vecrl.errors import printable


def aligned(rows: Iterable[Iterable[str]]) -> str:
    """No cell is read as markup, cut or wrapped, however narrow the terminal is."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=sys.maxsize, force_terminal=False).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
