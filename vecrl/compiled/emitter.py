"""Writes kernels as C++ on the types of lanes.h, which are vectors on a CPU and plain numbers on a GPU.

The source holds no address, no float of the task's, and nothing that depends on the number of environments.
"""

import collections
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from vecrl.compiled.graph import NOTICE, TYPES, Cell, Graph
from vecrl.compiled.schedule import Kernel
from vecrl.compiled.trace import Memory

STORED_AS = {"B": "unsigned char", "I": "int", "L": "long long", "F": "float", "D": "double"}
SHORTEST_LOOP = 8  # copies of neighbouring rows
SMALLEST_BRANCH = 3  # stores under one mask


class Store(NamedTuple):
    cell: Cell
    node: int
    mask: tuple[int, bool] | None  # a condition and its value, unless which the cell stays as it is
    new: int  # what it takes then


class Source:
    """`text` reads the address of `memories[i]` from `addresses[i + 1]`, and `numbers[i]` from its namesake."""

    def __init__(self, graph: Graph, kernels: Sequence[Kernel]) -> None:
        self.memories: dict[Memory, int] = {}
        self.numbers: list[tuple[str, Any, list[int]]] = []  # as in `Graph.inputs`
        self._slots: dict[Any, int] = {}
        self.graph = graph
        self._pitches: dict[tuple[Memory, int], int] = collections.defaultdict(int)
        for memory, offset, stride in (cell for each in kernels for cell in (*each.stores, *each.loads.values())):
            if stride:
                self._pitches[memory, stride] = math.gcd(self._pitches[memory, stride], offset - offset % stride)
        bodies = [_Body(self, kernel).text for kernel in kernels]
        functions = [f"KERNEL void part{which}(ARGUMENTS) {{\n{body}\n}}" for which, body in enumerate(bodies)]
        cases = "\n".join(
            f"if (which == {which}) part{which}(env, addresses, numbers);" for which in range(len(bodies))
        )
        self.text = "\n".join([*functions, f"SMALL void run(int which, ARGUMENTS) {{\n{cases}\n}}"])

    def number(self, type: str, value: Any, places: list[int], key: Any) -> str:
        if (slot := self._slots.setdefault(key, len(self.numbers))) == len(self.numbers):
            self.numbers.append((type, value, places))
        return f"number<{STORED_AS[type]}>(numbers, {slot})"

    def pitch(self, cell: Cell) -> int:
        return self._pitches.get((cell.memory, cell.stride), 0)

    def row_and_column(self, cell: Cell) -> tuple[int, int]:
        pitch = self.pitch(cell)
        return (cell.offset // pitch, cell.offset % cell.stride) if pitch else (0, cell.offset)


class _Body:
    def __init__(self, source: Source, kernel: Kernel) -> None:
        self._source, self._kernel, self._nodes = source, kernel, source.graph.nodes
        self._head: list[str] = []
        self._lines: list[str] = []
        self._pointers: dict[tuple[Memory, int], int] = {}
        self._names: dict[int, str] = {}
        self._count = itertools.count()
        self._load_of = {cell: node for node, cell in kernel.loads.items()}
        stores = self._write_loops([self._store(cell, node) for cell, node in kernel.stores.items()])
        for number, condition, culprit in kernel.checks:
            wrong, shown = self._name(condition), self._name(culprit)
            action = "give_notice(addresses)" if number == NOTICE else f"report(addresses, {number}, {wrong}, {shown})"
            self._lines.append(f"if (any({wrong})) {action};")
        self._write_groups(_grouped(stores))
        self.text = "\n".join([*self._head, *self._lines])

    def _store(self, cell: Cell, node: int) -> Store:
        operation, _, operands, _ = self._nodes[node]
        old = self._load_of.get(cell)
        if operation == "pick" and node not in self._kernel.loads and old in operands[1:]:
            changes_if = operands[2] == old
            return Store(cell, node, (operands[0], changes_if), operands[1 if changes_if else 2])
        return Store(cell, node, None, node)

    def _operands(self, node: int) -> tuple[int, ...]:
        return () if node in self._kernel.loads else self._nodes[node].operands

    def _write_loops(self, stores: list[Store]) -> list[Store]:
        """Long copies come first, as loops, which compile far faster. Returns the other stores."""
        kernel, place = self._kernel, self._source.row_and_column
        uses = collections.Counter(operand for node in kernel.live for operand in self._operands(node))
        uses.update([*kernel.stores.values(), *(node for check in kernel.checks for node in check[1:])])
        runs: dict[Any, list[tuple[int, Store]]] = {}
        for store in stores:
            origin, cell = kernel.loads.get(store.new), store.cell
            is_alone = uses[self._load_of.get(cell, -1)] == bool(store.mask) and (
                not store.mask or uses[store.node] == 1
            )
            if origin and is_alone and cell.stride:
                (row, column), (from_row, from_column) = place(cell), place(origin)
                key = (
                    cell.memory,
                    cell.stride,
                    origin.memory,
                    origin.stride,
                    store.mask,
                    row - from_row,
                    column,
                    from_column,
                )
                runs.setdefault(key, []).append((row, store))
        loops = [
            [store for _, (_, store) in neighbours]
            for run in runs.values()
            for _, neighbours in itertools.groupby(enumerate(sorted(run, key=lambda x: x[0])), lambda x: x[1][0] - x[0])
        ]
        loops = [loop for loop in loops if len(loop) >= SHORTEST_LOOP]
        for first, count in ((loop[0], len(loop)) for loop in loops):
            value, mask = self._load(kernel.loads[first.new], " + row"), first.mask and self._mask(first.mask)
            if mask:
                value = f"pick({mask}, {value}, {self._load(first.cell, ' + row')})"
            self._lines.append(
                f"if (any({mask}))" * bool(mask) + f" FOR_ROWS({count}) {self._put(first.cell, value, ' + row')}"
            )
        done = {store.cell for loop in loops for store in loop}
        return [store for store in stores if store.cell not in done]

    def _write_groups(self, groups: list[list[Store]]) -> None:
        """What only the stores under a mask need is skipped where no lane has that mask, as for most resets."""
        last = dict.fromkeys(self._kernel.live, -1)
        for number, group in enumerate(groups):
            last |= dict.fromkeys((store.node for store in group), number)
        for node in sorted(last, reverse=True):
            for operand in self._operands(node):
                last[operand] = max(last[operand], last[node])
        for number, group in enumerate(groups):
            for store in group:
                if last.get(old := self._load_of.get(store.cell, -1), -1) > number:
                    self._name(old)
            mask = group[0].mask if len(group) >= SMALLEST_BRANCH else None
            if mask:
                for node in self._missing([store.node for store in group]):
                    if last[node] > number and self._operands(node):
                        self._name(node)
                self._lines.append(f"if (any({self._mask(mask)})) {{")
                outside = dict(self._names)
            needed = self._missing([store.node for store in group]) if mask else []
            users = collections.Counter(operand for node in needed for operand in self._operands(node))
            users.update(store.node for store in group)
            for store in group:
                if users[old := self._load_of.get(store.cell, -1)] > 1:
                    self._name(old)
                self._lines.append(self._put(store.cell, self._name(store.node)))
            if mask:
                self._lines.append("}")
                self._names = outside

    def _missing(self, roots: list[int]) -> list[int]:
        """Those nodes, and all that they need, which have no name yet. Each comes after its operands."""
        order: dict[int, None] = {}
        waiting = [(root, False) for root in reversed(roots)]
        while waiting:
            node, is_ready = waiting.pop()
            if is_ready:
                order[node] = None
            elif node not in order and node not in self._names:
                waiting += [(node, True), *((operand, False) for operand in reversed(self._operands(node)))]
        return list(order)

    def _name(self, root: int) -> str:
        for node in self._missing([root]):
            self._names[node] = self._expression(node)
            if self._nodes[node].operation != "literal":
                name = f"v{next(self._count)}"
                self._lines.append(f"{self._nodes[node].type} {name} = {self._names[node]};")
                self._names[node] = name
        return self._names[root]

    def _expression(self, node: int) -> str:
        operation, kind, operands, detail = self._nodes[node]
        if node in self._kernel.loads:
            return self._load(self._kernel.loads[node])
        if operation == "literal":
            return f"all<{kind}>({_literal(detail, kind)})"
        if operation == "input":
            _, value, places = self._source.graph.inputs[detail]
            return f"all<{kind}>({self._source.number(kind, value, places, detail)})"
        if operation == "env":
            return "counted_from(env)"
        names = [self._names[operand] for operand in operands]
        if operation == "lookup":
            return f"lookup<{kind}>({self._address(detail[0])}, {detail[0].stride}, {names[0]})"
        return f"{operation}({', '.join(names)})"

    def _mask(self, mask: tuple[int, bool]) -> str:
        return self._name(mask[0]) if mask[1] else f"flip({self._name(mask[0])})"

    def _load(self, cell: Cell, shift: str = "") -> str:
        kind = TYPES[cell.memory.dtype]
        return f"load<{kind}, {cell.stride}>({self._address(cell, shift)})"

    def _put(self, cell: Cell, value: str, shift: str = "") -> str:
        return "if (env == 0) " * (not cell.stride) + f"store<{cell.stride}>({self._address(cell, shift)}, {value});"

    def _address(self, cell: Cell, shift: str = "") -> str:
        source, key = self._source, (cell.memory, cell.stride)
        if key not in self._pointers:
            which = self._pointers[key] = len(self._pointers)
            slot, stored = source.memories.setdefault(cell.memory, len(source.memories)), STORED_AS[TYPES[key[0].dtype]]
            self._head.append(f"{stored}* m{which} = ({stored}*)addresses[{slot + 1}] + env * {cell.stride};")
            if pitch := source.pitch(cell):
                self._head.append(f"long long p{which} = {source.number('L', pitch, [], key)};")
        which, (row, column) = self._pointers[key], source.row_and_column(cell)
        return f"m{which}" + f" + ({row}{shift}) * p{which}" * bool(source.pitch(cell)) + f" + {column}" * bool(column)


def _grouped(stores: list[Store]) -> list[list[Store]]:
    """In their order, but with those that share a mask together."""
    counts = collections.Counter(store.mask for store in stores)
    groups: dict[Any, list[Store]] = {}
    for store in stores:
        groups.setdefault(
            store.mask if store.mask and counts[store.mask] >= SMALLEST_BRANCH else store.cell, []
        ).append(store)
    return list(groups.values())


def _literal(value: Any, kind: str) -> str:
    if kind in "BIL":
        return str(-int(value)) if kind == "B" else f"({STORED_AS[kind]}){value % 2**64}ull"
    number = float.fromhex(value)
    text = repr(number) if math.isfinite(number) else f"from_bits({_SPECIAL[repr(number)]:#x}ull)"
    return f"({STORED_AS[kind]}){text}"


_SPECIAL = {"inf": 0x7FF << 52, "-inf": 0xFFF << 52, "nan": 0xFFF << 51}
