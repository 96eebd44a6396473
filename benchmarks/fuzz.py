"""Feeds mutated inputs to the URDF reader, the config merge and the checkpoint reader.

The only outcomes allowed are success and VecrlError, and soon. Input N of a reader is the same on every run.
"""

import argparse
import copy
import json
import logging
import re
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import yaml

import vecrl
from benchmarks import ROOT
from vecrl.config.convert import plain
from vecrl.config.layers import for_evaluation, resolve
from vecrl.config.text import parse_overrides, read_yaml
from vecrl.env.loader import config_class
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.loader import SavedRun

HANG_SECONDS = 5.0
NUMBERS = [
    "0",
    "-0",
    "-1",
    "1e-320",
    "1e-30",
    "1e30",
    "1e308",
    "-1e308",
    "1e999",
    "nan",
    "inf",
    "0x10",
    "1_0",
    "9" * 5000,
]
WORDS = [
    "",
    " ",
    "null",
    "~",
    "true",
    "1,5",
    "é",
    "٣",
    "²",
    "\0",
    "\x1b[2J",
    "\ud800",
    "../..",
    "(",
    "*",
    "${x}",
    "a" * 300,
]
MARKS = [
    *"<>&\"'[]{}:,-#!|%@`=\t\n",
    "&a ",
    "*a",
    "<<: ",
    "!!python/object ",
    "? ",
    "---\n",
    "<!--",
    "&#0;",
    "<![CDATA[",
]
VALUES: list[Any] = [
    None,
    True,
    -1,
    0,
    2,
    10**30,
    10**400,
    0.5,
    1e308,
    float("nan"),
    "",
    "x",
    [],
    [[]],
    [0] * 3,
    {},
    {"x": None},
]
URDF = """<?xml version="1.0" encoding="utf-8"?>
<robot name="bot">
<link name="a"><inertial><origin xyz="0 0 0.1" rpy="0 0.2 0"/><mass value="2"/>
<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>
<visual><geometry><mesh filename="package://bot/a.dae"/></geometry></visual>
<collision><geometry><box size="0.1 0.2 0.3"/></geometry></collision></link>
<link name="b"><inertial><mass value="1"/></inertial>
<collision><origin xyz="0 0 1"/><geometry><cylinder radius="0.1" length="0.4"/></geometry></collision></link>
<link name="c"><collision><geometry><sphere radius="0.02"/></geometry></collision></link>
<joint name="j" type="revolute"><parent link="a"/><child link="b"/><origin xyz="1 0 0"/><axis xyz="0 1 0"/>
<limit lower="-1" upper="1" effort="5" velocity="3"/><dynamics damping="0.1" friction="0.2"/></joint>
<joint name="k" type="fixed" dont_collapse="true"><parent link="b"/><child link="c"/></joint>
</robot>
"""
MESH = '<mesh filename="tetrahedron.obj" scale="1 1 1"/>'
TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"


def mutated_text(text: str, random: Random) -> bytes:
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        tokens = list(
            re.finditer(random.choice([r"-?\d[\d.e-]*", r"-?\d[\d.e-]*", r"\w+", r".*\n", r"<[^<>]*>"]), text)
        )
        if tokens:
            start, end = random.choice(tokens).span()
            other = random.choice(tokens)[0]
            new = random.choice([NUMBERS, NUMBERS, WORDS, MARKS, [""], [other], [other + text[start:end]]])
            text = text[:start] + random.choice(new) + text[end:]
    data = text.encode(random.choice(["utf-8"] * 20 + ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"]), "surrogatepass")
    return mutated_bytes(data, random) if random.random() < 0.1 else data


def mutated_bytes(data: bytes, random: Random) -> bytes:
    place = random.randrange(min(len(data), random.choice([16, len(data)])) or 1)
    return data[:place] + random.choice([b"", random.randbytes(1) + data[place + 1 :], data[place + 3 :]])


def mutated_tree(tree: Any, random: Random) -> Any:
    """Replaces or drops one value, at any depth."""
    tree = node = copy.copy(tree)
    while node:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and random.random() < 0.9:
            node[key] = copy.copy(node[key])
            node = node[key]
        elif random.random() < 0.2:
            del node[key]
            break
        else:
            node[key] = random.choice(VALUES)
            break
    return tree


def fuzz_urdf(random: Random, folder: Path) -> None:
    text = URDF
    if random.random() < 0.05:
        text = URDF.replace('<sphere radius="0.02"/>', MESH)
        mesh = mutated_text(TETRAHEDRON, random) if random.random() < 0.5 else TETRAHEDRON.encode()
        (folder / "tetrahedron.obj").write_bytes(mesh)
    (folder / "bot.urdf").write_bytes(mutated_text(text, random))
    json.dumps(plain(vecrl.load_asset(folder / "bot.urdf")), allow_nan=False)  # what loads must be finite


@cache
def _quadruped() -> tuple[type, str, dict[str, Any]]:
    text = (ROOT / "cfg/quadruped.yaml").read_text(encoding="utf-8")
    return config_class(vecrl.load_task("Quadruped")), text, yaml.safe_load(text)


def fuzz_config(random: Random, folder: Path) -> None:
    config, text, tree = _quadruped()
    layer, overrides, way = {}, {}, random.randrange(3)
    if way == 0:
        sections = re.split(r"\n(?=\w)", text)
        (folder / "task.yaml").write_bytes(mutated_text("\n".join(random.sample(sections, 2)), random))
        layer = read_yaml(folder / "task.yaml")
    elif way == 1:
        overrides = mutated_tree(tree, random)
    else:
        words = "train.gamma=0.9\ntask.default_pose={.*calf: -1}\nplay.task.delay=0\nrandomize.mass.scale=[1, 2]\n"
        overrides = parse_overrides(mutated_text(words, random).decode(errors="surrogateescape").splitlines())
    for_evaluation(resolve(config, [layer], overrides), {})


@cache
def _checkpoint(version: int) -> tuple[bytes, dict[str, Any], bytes]:
    data = (ROOT / f"tests/data/cartpole_format_{version}.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return data, json.loads(data[8:end]), data[end:]


def fuzz_checkpoint(random: Random, folder: Path) -> None:
    data, index, tensors = _checkpoint(version := random.choice([1, 2]))
    metadata, way = dict(index["__metadata__"]), random.randrange(6)
    if way == 0:
        index = mutated_tree(index, random)
    elif way == 1:
        key = random.choice(list(metadata))
        index = index | {"__metadata__": metadata | {key: mutated_text(metadata[key], random).decode(errors="replace")}}
    else:
        header = json.loads(metadata["vecrl"])
        part = random.choice([*2 * ["assets" if version == 1 else "models"], "settings", None])
        header = header | {part: mutated_tree(header[part], random)} if part else mutated_tree(header, random)
        index = index | {"__metadata__": metadata | {"vecrl": json.dumps(header)}}
    encoded = json.dumps(index).encode()
    whole = len(encoded).to_bytes(8, "little") + encoded + tensors
    (folder / "run.safetensors").write_bytes(mutated_bytes(data, random) if way == 2 else whole)
    SavedRun(read_checkpoint(folder / "run.safetensors")).settings()


READERS: dict[str, Callable[[Random, Path], None]] = {
    "urdf": fuzz_urdf,
    "config": fuzz_config,
    "checkpoint": fuzz_checkpoint,
}


def outcomes(reader: str, seeds: range, folder: Path) -> Iterator[tuple[int, str, float]]:
    """Each seed, its outcome, and the processor's time for it."""
    for seed in seeds:
        start, outcome = time.process_time(), "accepted"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                READERS[reader](Random(f"{reader} {seed}"), folder)
        except vecrl.VecrlError:
            outcome = "refused"
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if str(ROOT) in frame.filename]
            outcome = f"{type(error).__name__} at {Path(frames[-1].filename).name}:{frames[-1].lineno}"
        yield seed, outcome, time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--inputs", type=int, default=100_000, help="for each reader")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    failed = False
    for reader in arguments.readers:
        counts, slowest = Counter[str](), 0.0
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(arguments.first, arguments.first + arguments.inputs)
            for seed, outcome, seconds in outcomes(reader, seeds, Path(folder)):
                if outcome not in ("accepted", "refused", *counts) or seconds > HANG_SECONDS:
                    print(f"{reader}, seed {seed}: {outcome}, in {seconds:.1f} s", flush=True)
                    failed = True
                counts[outcome] += 1
                slowest = max(slowest, seconds)
        print(f"{reader}: {dict(counts)}; the slowest took {slowest:.2f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
