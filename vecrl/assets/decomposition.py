"""Approximate convex decomposition by CoACD, kept in a cache since it takes seconds to minutes."""

import hashlib
import importlib.metadata
import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from vecrl.errors import VecrlError
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

# A part may be this far from convex, as a share of half the mesh's length. An open mesh is first closed on a grid.
SETTINGS = {"threshold": 0.02, "mcts_iterations": 50, "seed": 0}
# In a process of its own, Ctrl-C can stop it, its OpenMP does not meet torch's, and its crash is only an error.
_PROGRAM = """
import json, pathlib, sys, coacd, numpy
vertices, faces, settings = json.load(sys.stdin)
coacd.set_log_level("error")
parts = coacd.run_coacd(coacd.Mesh(numpy.array(vertices), numpy.array(faces)), **settings)
pathlib.Path(sys.argv[1]).write_text(json.dumps([points.tolist() for points, _ in parts]))
"""


def decomposed(vertices: Array, faces: Array) -> list[Array]:
    """The vertices of each convex part."""
    request = json.dumps([vertices.tolist(), faces.tolist(), SETTINGS]).encode()
    key = hashlib.sha256(request + _version().encode()).hexdigest()
    file = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vecrl/parts" / f"{key}.json"
    try:
        return _parts_in(file.read_bytes())
    except (OSError, ValueError, TypeError):  # it is missing or damaged
        logger.info(
            "Dividing a mesh of %d triangles into convex parts. That is done once, and kept in %s.",
            len(faces),
            file.parent,
        )
    answer = _run_coacd(request)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(answer)  # a reader that meets half of it finds no valid JSON
    except OSError as error:
        logger.warning("Cannot keep convex parts in %s (%s). Set XDG_CACHE_HOME.", file.parent, error.strerror)
    return _parts_in(answer)


def _version() -> str:
    try:
        return importlib.metadata.version("coacd")
    except importlib.metadata.PackageNotFoundError:
        raise VecrlError('collision="parts" needs a package that is missing. Run: pip install coacd') from None


def _run_coacd(request: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "parts.json"
        command = [sys.executable, "-P", "-c", _PROGRAM, str(answer)]
        done = subprocess.run(command, input=request, capture_output=True, check=False)
        if done.returncode or not answer.exists() or answer.read_bytes() == b"[]":
            said = (done.stdout + done.stderr).decode(errors="replace").strip().rpartition("\n")[2]
            cause = said or f"exit status {done.returncode}"
            raise VecrlError(f"CoACD cannot divide its mesh into convex parts ({cause}). Export it as a closed solid.")
        return answer.read_bytes()


def _parts_in(text: bytes) -> list[Array]:
    return [np.array(points, float).reshape(-1, 3) for points in json.loads(text)]
