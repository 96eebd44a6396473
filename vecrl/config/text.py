"""Reads YAML files and `key=value` overrides, keeping each scalar as the text that was written.

The declared type decides what the text means. YAML's own guesses make `3e-4` a string and `no` a boolean.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from vecrl.errors import VecrlError
from vecrl.support.files import MEBIBYTE, read_bytes

MAX_BYTES = MEBIBYTE
MAX_DEPTH = 50
MAX_NODES = 100_000  # aliases can make a small file expand without bound


class Text(str):
    """A scalar or key, with the place where it was written."""

    where = ""
    quoted = False


class Entry(dict[str, Any]):
    """What a dotted key expands to. It sets one entry of a table, where a whole mapping would replace the table."""


def located(value: object, message: str) -> VecrlError:
    where = value.where if isinstance(value, Text) else ""
    return VecrlError(f"{where}: {message}" if where else message)


def read_yaml(path: Path) -> dict[str, Any]:
    content = _parse(read_bytes(path, MAX_BYTES), str(path))
    if not isinstance(content, dict | None):
        raise VecrlError(f"{path} must be a mapping of sections, such as 'env: {{num_envs: 512}}'.")
    return content or {}


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Turns ["train.gamma=0.9"] into {"train.gamma": "0.9"}. Lists and mappings are written as in YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if key and equals and not value:
            raise VecrlError(f"'{assignment}' has no value. For an empty text, quote it twice: \"{key}=''\".")
        if not equals or not key:
            raise VecrlError(f"'{assignment}' is not a setting. Write key=value, such as train.learning_rate=3e-4.")
        if key in overrides:
            raise VecrlError(f"{key} is given twice. Keep one of them.")
        structured = value[0] in "[{'\"" or value in ("null", "~")
        overrides[key] = _parse(value, assignment) if structured else Text(value)
    return overrides


def read_overrides(path: Path) -> dict[str, Any]:
    """A YAML file of settings, as the overrides that say the same."""
    overrides: dict[str, Any] = {}
    for name, section in read_yaml(path).items():
        has_keys = isinstance(section, dict) and section
        overrides |= {_written_like(k, f"{name}.{k}"): v for k, v in section.items()} if has_keys else {name: section}
    return {key: value for key, value in overrides.items() if value is not None or "." in key}


def expand_dotted(overrides: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns a nested mapping for each override."""
    layers = []
    for key, value in overrides.items():
        if str(key).count(".") > MAX_DEPTH:
            raise VecrlError(f"The key {key[:40]}... nests too deeply (over {MAX_DEPTH} levels). Check it.")
        for part in reversed(str(key).split(".")):
            value = Entry({_written_like(key, part): value})
        layers.append(value)
    return layers


def _written_like(original: object, content: str) -> Text:
    text = Text(content)
    text.where = getattr(original, "where", "")
    return text


def _parse(text: bytes | str, source: str) -> Any:
    """`text` is the bytes of a file, or the value of an override, which has no lines to name."""
    nodes = 0

    def place(mark: Any) -> str:
        return f"{source}, line {mark.line + 1}" if mark and isinstance(text, bytes) else source

    def build(node: yaml.Node, depth: int = 0) -> Any:
        nonlocal nodes
        nodes += 1
        if nodes > MAX_NODES:
            raise VecrlError(f"{source} expands to over {MAX_NODES:,} values. Remove some of its aliases.")
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return build_mapping(node, depth + 1)
        if node.tag.endswith(":null"):
            return None
        scalar = Text(node.value)
        scalar.where, scalar.quoted = place(node.start_mark), bool(getattr(node, "style", None))
        return scalar

    def build_mapping(node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = build(key_node, depth), build(value_node, depth)
            if not isinstance(key, Text):
                raise VecrlError(f"{place(key_node.start_mark)}: a key must be a name.")
            if key in own:
                raise located(key, f"'{key}' is repeated. Keep one of them.")
            if key == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                own[key] = value
        return inherited | own

    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        return build(root) if root else None
    except yaml.MarkedYAMLError as error:
        remedy = "Use spaces, not tabs." if "\\t" in str(error.problem) else "Mend the YAML there."
        raise VecrlError(f"{place(error.problem_mark)}: {error.problem}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        if isinstance(text, bytes) and error.encoding != "unicode":  # PyYAML's word for a forbidden character
            line = text.count(b"\n", 0, error.position) + 1
            raise VecrlError(f"{source}, line {line} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
        raise VecrlError(f"{source} is not YAML text: {str(error).splitlines()[0]}. Save it as UTF-8.") from None
    except RecursionError:
        raise VecrlError(
            f"{source} nests too deeply (over {MAX_DEPTH}), or an alias holds itself. Flatten it."
        ) from None
