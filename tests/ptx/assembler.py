"""Turns PTX into the table of instructions that `machine.h` runs.

No kernel recurses, so each function's registers, frame and parameters have fixed places. A constant is a register too.
"""

import re
from typing import NamedTuple

import numpy as np

ARITHMETIC = ("add", "sub", "mul", "mad", "fma", "div", "rem", "rcp", "sqrt", "neg", "abs", "min", "max")
BITWISE = ("and", "or", "xor", "not", "shl", "shr", "bfe", "bfi")
OTHERS = ("mov", "selp", "setp", "cvt", "cvta", "ld", "st", "bra", "call", "ret", "copy", "forget")
OPERATIONS = (*ARITHMETIC, *BITWISE, *OTHERS)
KINDS = ("unsigned", "signed", "float")
SPACES = ("generic", "global", "local", "param")
MODES = ("plain", "hi", "wide", "sat", "rzi", "rmi", "rpi", "rni")

TYPES = {f"{k}{bits}": (int(k == "s"), bits) for k in "bus" for bits in (8, 16, 32, 64)}
TYPES |= {"f32": (2, 32), "f64": (2, 64), "pred": (0, 1)}
# A bit for each outcome that makes it true: less, equal, greater, unordered.
COMPARISONS = {"lt": 1, "eq": 2, "le": 3, "gt": 4, "ne": 5, "ge": 6, "num": 7, "nan": 8}
COMPARISONS |= {f"{name}u": outcomes | 8 for name, outcomes in COMPARISONS.items() if len(name) == 2}
# What may stand between an operation and its types. With no `rn`, ptxas would be free to fuse a sum with a product.
FLOAT_MODIFIERS = dict.fromkeys(("add", "sub", "mul", "fma", "div", "sqrt"), ("rn",)) | {"rcp": ("rn", "approx.ftz")}
MODIFIERS = {
    "mul": ("lo", "hi", "wide"),
    "mad": ("lo", "wide"),
    "setp": tuple(COMPARISONS),
    "cvt": ("", "rn", "sat", "rzi", "rmi", "rpi", "rni"),
    "cvta": ("global", "to.global", "local", "to.local", "param"),
    "ld": ("", "global", "global.nc", "local", "param"),
    "st": ("", "global", "local", "param"),
    "bra": ("", "uni"),
}
SPECIAL_REGISTERS = ("zero", "%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x")
MOST_OPERANDS = 6

FUNCTION = re.compile(r"\.(?:entry|func)\s+(?:\(([^)]*)\)\s*)?([\w$]+)\s*\(([^)]*)\)[^{;]*\{(.*?)^\}", re.S | re.M)
STATEMENT = re.compile(r"([\w$]+):|([^\s{};][^;]*);")
VARIABLE = re.compile(r"\.(local|param)\s+(?:\.align (\d+)\s+)?\.[a-z](\d+)\s+([\w$]+)(?:\[(\d+)\])?")


class PtxError(AssertionError):
    pass


class Variable(NamedTuple):
    name: str
    space: str
    size: int
    alignment: int


def address_of(region, skew):
    """Regions lie so far apart that an address always tells which one it was derived from. Number 0 is null."""
    return (region << 40) + (1 << 39) + skew


class Program:
    """`variables[i]` is region i + 1, and `lines[i]` is the source of instruction i."""

    def __init__(self, ptx):
        self.variables, self.lines, self.starts, self.parameters = [], [], {}, {}
        self._code, self._results, self._constants = [], {}, {}
        self._values = [0] * len(SPECIAL_REGISTERS)
        self._jumps = []
        ptx = re.sub(r"//.*", "", ptx)
        functions = FUNCTION.findall(ptx)
        scopes = {name: self._declare_function(name, result, parameters) for result, name, parameters, _ in functions}
        for _, name, _, body in functions:
            self._assemble(name, body, scopes[name])
        for instruction, labels, label in self._jumps:
            instruction[-MOST_OPERANDS] = labels[label]
        self.code = np.array(self._code, np.int32)
        # Each has its bits, and a mask of those that were never written.
        self.registers = np.array([(0, 2**64 - 1) if v is None else (v, 0) for v in self._values], np.uint64)

    def _declare_function(self, name, result, parameters):
        scope = {register: index for index, register in enumerate(SPECIAL_REGISTERS)}
        self.parameters[name] = [self._declare(match, scope) for match in VARIABLE.finditer(parameters)]
        self._results[name] = [self._declare(match, scope) for match in VARIABLE.finditer(result)]
        return scope

    def _declare(self, match, scope):
        space, alignment, bits, name, count = match.groups()
        variable = Variable(name, space, int(bits) // 8 * int(count or 1), int(alignment or int(bits) // 8))
        self.variables.append(variable)
        # It is aligned as far as it asks, and no further.
        scope[name] = self._constant(address_of(len(self.variables), variable.alignment))
        return len(self.variables)

    def _assemble(self, name, body, scope):
        self.starts[name], labels = len(self._code), {}
        for label, statement in STATEMENT.findall(body):
            self._line = line = " ".join(statement.split())
            if label:
                labels[label] = len(self._code)
            elif match := VARIABLE.fullmatch(line):
                self._emit("forget", [self._declare(match, scope)])
            elif line.startswith("call"):
                self._call(line, scope)
            elif not line.startswith((".reg", ".pragma")):
                self._instruction(line, scope, labels)

    def _call(self, line, scope):
        match = re.fullmatch(r"call(?:\.uni)? (?:\((\w+)\), )?([\w$]+), \((.*)\)", line)
        self._require(match and match[2] in self.parameters)
        result, name, arguments = match.groups()
        region_of = lambda variable: self._values[scope[variable]] >> 40
        for region, argument in zip(self.parameters[name], re.findall(r"\w+", arguments), strict=True):
            self._emit("copy", [region, region_of(argument)])
        self._jumps.append((self._emit("call", []), self.starts, name))
        if result:
            self._emit("copy", [region_of(result), *self._results[name]])

    def _instruction(self, line, scope, labels):
        negated, guard, name, rest = re.fullmatch(r"(?:@(!?)(\S+) )?(\S+) ?(.*)", line).groups()
        operation, *words = name.split(".")
        types = [TYPES[word] for word in words if word in TYPES] or [(0, 64)]
        modifier = ".".join(word for word in words if word not in (*TYPES, "v2", "v4"))
        allowed = (FLOAT_MODIFIERS if words[-1:] in (["f32"], ["f64"]) else {}).get(operation)
        self._require(operation in OPERATIONS and modifier in (allowed or MODIFIERS.get(operation, ("",))))
        mode = MODES.index(modifier) if modifier in MODES else 0
        if operation in ("ld", "st"):
            base, offset = re.search(r"\[([^+\]]+)\+?(.*)\]", rest).groups()
            operands = [base, offset or "0", *re.findall(r"[^\s,{}]+", re.sub(r"\[.*\]", "", rest))]
            mode = SPACES.index(modifier.removesuffix(".nc") or "generic")
        else:
            operands = rest.split(", ") if rest and operation != "bra" else []
        if operation == "setp":
            mode = COMPARISONS[modifier]
        if operation == "cvta" and modifier.endswith("global"):
            operation = "mov"  # a global address is a generic one already
        condition = (self._register(guard, scope), int(not negated)) if guard else (0, 0)
        registers = [self._register(operand, scope) for operand in operands]
        instruction = self._emit(operation, registers, types[0], types[-1], mode, condition)
        if operation == "bra":
            self._jumps.append((instruction, labels, rest))

    def _emit(self, operation, operands, result=(0, 64), source=(0, 64), mode=0, condition=(0, 0)):
        self._require(len(operands) <= MOST_OPERANDS)
        padding = [0] * (MOST_OPERANDS - len(operands))
        head = [OPERATIONS.index(operation), *result, *source, mode, *condition, len(operands)]
        self._code.append([*head, *operands, *padding])
        self.lines.append(self._line)
        return self._code[-1]

    def _register(self, operand, scope):
        if operand not in scope:
            if re.fullmatch(r"%(?:[a-z]{1,2}\d+|SPL?)", operand):
                scope[operand] = len(self._values)
                self._values.append(None)
            else:
                self._require(re.fullmatch(r"-?\d+|0[fdx][0-9A-Fa-f]+", operand))
                return self._constant(int(operand[2:], 16) if operand[1:2].isalpha() else int(operand) % 2**64)
        return scope[operand]

    def _constant(self, value):
        if value not in self._constants:
            self._constants[value] = len(self._values)
            self._values.append(value)
        return self._constants[value]

    def _require(self, is_known):
        if not is_known:
            raise PtxError(f"Unknown instruction `{self._line}`. If it is meant, add it to assembler.py and machine.h.")
