"""Writes a policy's whole controller to a folder, once that controller has reproduced a run of the task."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vecrl.deploy import runner
from vecrl.deploy.manifest import describe
from vecrl.deploy.network import to_onnx
from vecrl.deploy.recording import Recording, record
from vecrl.env.parts import commands_of
from vecrl.env.task import VecTask
from vecrl.errors import RunError, VecrlError
from vecrl.learn.policy import Policy
from vecrl.runs.loader import remembering_in

FILES = ("policy.onnx", "manifest.json", "reference.npz", "runner.py")
REFERENCE_ENVS = 4
UNCLIPPED_ACTIONS = 5.0


def check_destination(folder: Path) -> None:
    """An earlier export may be replaced, and nothing else."""
    if folder.exists() and not folder.is_dir():
        raise VecrlError(f"--export {folder} is a file. Give a folder.")
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not ("manifest.json" in taken and b'"vecrl_version"' in (folder / "manifest.json").read_bytes()):
        raise VecrlError(f"{folder} holds {', '.join(taken)}, which no export wrote. Give another folder.")


def export(task: VecTask, policy: Policy, folder: Path) -> tuple[dict[str, Any], float]:
    """`task` has no noise or randomisation, and is used up. Returns the manifest and the runner's largest error."""
    shaken = record(task, _shaker(task))
    # A GPU may multiply in TF32, as cuDNN does unasked, which is too coarse to check anything against.
    played = record(task, remembering_in(task, policy, torch.device("cpu")))
    manifest = describe(task, played, shaken, policy.memory_size)
    with tempfile.TemporaryDirectory() as name:
        draft = Path(name)
        (draft / "policy.onnx").write_bytes(to_onnx(policy))
        (draft / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
        np.savez_compressed(draft / "reference.npz", **_reference(played, manifest))
        shutil.copyfile(runner.__file__, draft / "runner.py")
        try:
            error = runner.check(draft)
        except Exception as fault:  # onnxruntime's have no base of their own
            raise RunError(f"The export failed its check, so nothing was written. {fault}") from None
        if not error <= runner.TOLERANCE:
            raise RunError(f"The exported controller differs from the policy by {error:.1e}, so nothing was written.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for file in FILES:
                shutil.copyfile(draft / file, folder / file)
        except OSError as fault:
            raise VecrlError(f"Cannot write the export to {folder}: {fault.strerror}. Give another folder.") from None
    return manifest, error


def _shaker(task: VecTask) -> Callable[[torch.Tensor], torch.Tensor]:
    """A policy that goes where a trained one may not: to the ends of the actions' range, and to a command of zero."""
    noise = torch.Generator().manual_seed(0)
    sizes = torch.linspace(0.1, 1, task.num_envs)[:, None] * (task.settings.env.clip_actions or UNCLIPPED_ACTIONS)

    def shake(_: torch.Tensor) -> torch.Tensor:
        if commands := commands_of(task):
            commands.value[::4] = 0
        return (sizes * (2 * torch.rand(task.actions.shape, generator=noise) - 1)).to(task.device)

    return shake


def _reference(run: Recording, manifest: dict[str, Any]) -> dict[str, Any]:
    actions, joints = manifest["actions"], manifest["joints"]
    outputs = run.actions
    if actions["kind"] != "user_defined":
        rest = np.multiply(joints["default_pose"], actions["kind"] == "targets")
        wiring = np.array([[name == driven for name in joints["names"]] for driven in actions["joints"]])
        outputs = rest + (run.actions * actions["scale"]) @ wiring
    arrays = {"reset": run.reset, "obs": run.observations, "actions": run.actions, "outputs": outputs}
    arrays |= {f"inputs/{name}": value for name, value in run.inputs.items()}
    own = [term["name"] for term in manifest["observations"] if term["source"] == "user_defined"]
    arrays |= {f"terms/{name}": run.terms[name] for name in own}
    return {name: value[:, :REFERENCE_ENVS] for name, value in arrays.items()}
