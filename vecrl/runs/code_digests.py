"""A hash of each definition that a task's classes lead to. Comments, docstrings and layout do not count."""

import ast
import contextlib
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from vecrl.env.loader import file_of_class, is_built_in
from vecrl.env.task import VecTask
from vecrl.support.files import is_file

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode(errors="replace") if isinstance(text, str) else text).hexdigest()[:16]


def code_digests(task_class: type[VecTask]) -> dict[str, str]:
    """By names such as "Drone.setup in drone.py"."""
    found: dict[str, str] = {}
    for each in task_class.__mro__[: task_class.__mro__.index(VecTask)]:
        file = file_of_class(each)
        if file and "<locals>" not in each.__qualname__:
            _Reader(file.parent, found).read(file, {each.__qualname__.partition(".")[0]})
        else:
            members = {name: value for name, value in vars(each).items() if inspect.isfunction(value)}
            found |= {f"{each.__name__}.{name}": digest(_text_of(value.__code__)) for name, value in members.items()}
    return found


def copied_digests(copies: Path) -> dict[str, str]:
    """Of all the definitions in a run's source folder."""
    found: dict[str, str] = {}
    for path in sorted(copies.glob("*.py")):
        _Reader(copies, found).read(path, None)
    return found


def version_of(digests: dict[str, str]) -> str:
    """One short hash of them all. Renaming a file does not change it."""
    return digest(repr(sorted((name.partition(" in ")[0], value) for name, value in digests.items())))[:8]


def changed_since_copy(task_class: type[VecTask], copies: Path) -> list[str]:
    """For a run that stored no hashes. It has a copy of each class's file, though not of what those import."""
    before: dict[str, str] = {}
    now: dict[str, str] = {}
    files: dict[str, Path] = {}  # of two with one name, the copy is the subclass's
    for each in task_class.__mro__[: task_class.__mro__.index(VecTask)]:
        file = file_of_class(each)
        if file and not is_built_in(each) and is_file(copies / file.name) and files.setdefault(file.name, file) == file:
            for path, found in ((copies / file.name, before), (file, now)):
                _Reader(path.parent, found).read(path, {each.__qualname__.partition(".")[0]})
    return [name for name in changed_code(before, now) if name.partition(" in ")[2] in files]


def changed_code(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """A file may have been renamed."""
    old, new = ({(name.partition(" in ")[0], value) for name, value in each.items()} for each in (before, now))
    changed = {definition for definition, _ in old ^ new}
    named = {name.partition(" in ")[0]: name for name in (*before, *now)}
    return [name for definition, name in named.items() if definition in changed]


class _Reader:
    """Follows names through a file, and through its imports of the user's own files. It runs none of them."""

    def __init__(self, folder: Path, found: dict[str, str]) -> None:
        self._folder, self._found = folder, found
        self._visited = set[tuple[Path, str]]()

    def read(self, file: Path, names: set[str] | None) -> None:
        """None is all of the file's names."""
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # such a file shows as definitions that are gone
            tree = ast.parse(file.read_bytes())
            binders: dict[str, list[ast.stmt]] = {}
            for statement in tree.body:
                for name in _bound_by(statement):
                    binders.setdefault(name, []).append(statement)
            wanted = [*(binders if names is None else names), "*"]
            while wanted:
                if (file, name := wanted.pop()) not in self._visited:
                    self._visited.add((file, name))
                    for statement in binders.get(name, ()):
                        self._note(file, name, statement)
                        if not isinstance(statement, ast.Import | ast.ImportFrom):
                            wanted += [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]

    def _note(self, file: Path, name: str, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._follow(file, node)
        if isinstance(statement, ast.ClassDef):
            pieces = [(f"{name}.{member}", each) for each in statement.body for member in _bound_by(each)]
        else:
            pieces = [] if isinstance(statement, ast.Import | ast.ImportFrom) else [(name, statement)]
        for label, piece in pieces:
            key = f"{label} in {file.name}"
            self._found[key] = digest(self._found.get(key, "") + ast.unparse(piece))

    def _follow(self, file: Path, node: ast.Import | ast.ImportFrom) -> None:
        level = getattr(node, "level", 0)
        folders = list(file.parents)[level - 1 : level] if level else [self._folder, *self._packages_around(file)]
        for alias in node.names:
            above = (getattr(node, "module", None) or "").split(".")
            for folder in folders:
                for path in _module_files(folder.joinpath(*above, *alias.name.split("."))):
                    self.read(path, None)
                for path in _module_files(folder.joinpath(*above)) if isinstance(node, ast.ImportFrom) else ():
                    self.read(path, None if alias.name == "*" else {alias.name})

    @staticmethod
    def _packages_around(file: Path) -> list[Path]:
        """The folder from which the file's own package is imported, if it is in one."""
        return [next(folder for folder in file.parents if not is_file(folder / "__init__.py"))]


def _module_files(stem: Path) -> list[Path]:
    return [path for path in (Path(f"{stem}.py"), stem / "__init__.py") if is_file(path)]


def _bound_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds or changes. A script's main block does not count."""
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield from [each.id for each in ast.walk(node) if isinstance(each, ast.Name)][:1]
    elif not (isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)):
        yield from dict.fromkeys(name for child in ast.iter_child_nodes(node) for name in _bound_by(child))


def _text_of(code: Any) -> str:
    """For a class with no file, such as a notebook's. Another version of Python gives another text."""
    if not isinstance(code, CodeType):
        return repr(sorted(map(repr, code)) if isinstance(code, frozenset) else code)
    return repr((code.co_code, code.co_names, [_text_of(constant) for constant in code.co_consts]))
