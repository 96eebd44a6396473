"""Writes a policy's whole controller to a folder, once that controller has reproduced a run of the task."""

import contextlib
import hashlib
import itertools
import json
import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vecrl.deploy import runner
from vecrl.deploy.manifest import describe, joint_parameters
from vecrl.deploy.network import to_onnx
from vecrl.deploy.probing import probe
from vecrl.deploy.recording import Recording, record
from vecrl.env.parts import commands_of, motion_of
from vecrl.env.task import VecTask
from vecrl.errors import RunError, VecrlError
from vecrl.learn.policy import Policy
from vecrl.robots.trajectory import Trajectory
from vecrl.runs.loader import remembering_in
from vecrl.support.replacing import replacing, undo_interrupted

logger = logging.getLogger(__name__)

FILES = ("policy.onnx", "reference.npz", "runner.py", "manifest.json")
CLIPS = "clips.npz"  # only for a policy that follows some
REFERENCE_ENVS = 4
UNCLIPPED_ACTIONS = 5.0


def check_destination(folder: Path) -> None:
    """An earlier export may be replaced, and nothing else."""
    if folder.exists() and not folder.is_dir():
        raise VecrlError(f"--export {folder} is a file. Give a folder.")
    with contextlib.suppress(OSError):  # the export itself says why it cannot write there
        undo_interrupted(folder, FILES)
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not ("manifest.json" in taken and b'"vecrl_version"' in (folder / "manifest.json").read_bytes()):
        raise VecrlError(f"{folder} holds {', '.join(taken)}, which no export wrote. Give another folder.")


def export(task: VecTask, policy: Policy, folder: Path) -> tuple[dict[str, Any], float]:
    """`task` has no noise or randomisation, and is used up. Returns the manifest and the runner's largest error."""
    shaken = record(task, _shaker(task))
    # A GPU may multiply in TF32, as cuDNN does unasked, which is too coarse to check anything against.
    played = record(task, remembering_in(task, policy, torch.device("cpu")))
    joints = joint_parameters(task)
    manifest = describe(task, [shaken, played], joints, probe(task)) | {"memory_size": policy.memory_size}
    motion = motion_of(task)
    try:
        kept = _folder_for_edits(folder)
        if motion and (folder / CLIPS).exists() and not (folder / FILES[-1]).exists():
            raise VecrlError(f"{folder} holds {CLIPS}, which no export wrote. Give another folder.")
        with replacing(folder, (CLIPS, *FILES) if motion else FILES, kept) as draft:
            if motion:
                np.savez_compressed(draft / CLIPS, **_clips(motion.clips))
            (draft / "policy.onnx").write_bytes(to_onnx(policy))
            np.savez_compressed(draft / "reference.npz", **_reference(played, manifest))
            shutil.copyfile(runner.__file__, draft / "runner.py")
            manifest["sha256"] = _digests(draft, manifest)
            (draft / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
            error = _checked(draft)
    except OSError as fault:
        reason = fault.strerror or fault
        raise VecrlError(f"Cannot write the export to {folder}: {reason}. Nothing in it has changed.") from None
    if kept:
        logger.warning("The earlier export in %s may have been edited, so it is kept in %s.", folder, kept)
    return manifest, error


def _checked(draft: Path) -> float:
    try:
        error = runner.check(draft)
    except Exception as fault:  # onnxruntime's have no base of their own
        raise RunError(f"The export failed its check, so nothing was written. {fault}") from None
    if not error <= runner.TOLERANCE:
        raise RunError(f"The exported controller differs from the policy by {error:.1e}, so nothing was written.")
    return error


def _digests(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    contents = {
        name: (folder / name).read_bytes()
        for name in (CLIPS,) * ("clips" in manifest) + FILES[:-1]
        if (folder / name).exists()
    }
    contents[FILES[-1]] = json.dumps({key: manifest[key] for key in manifest if key != "sha256"}).encode()
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def _folder_for_edits(folder: Path) -> Path | None:
    """Where to keep the export in `folder`, unless it is just as it was written."""
    if not any((folder / name).exists() for name in FILES):
        return None
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        manifest = json.loads((folder / "manifest.json").read_bytes())
        if _digests(folder, manifest).items() <= manifest["sha256"].items():
            return None
    return unused_folder(folder)


def unused_folder(folder: Path) -> Path:
    """For an earlier export in it."""
    return next(path for number in itertools.count(1) if not (path := folder / f"replaced-{number}").exists())


def _shaker(task: VecTask) -> Callable[[torch.Tensor], torch.Tensor]:
    """A policy that goes where a trained one may not: to the ends of the actions' range, and to a command of zero."""
    noise = torch.Generator().manual_seed(0)
    sizes = torch.logspace(-2, 0, task.num_envs)[:, None] * (task.settings.env.clip_actions or UNCLIPPED_ACTIONS)

    def shake(_: torch.Tensor) -> torch.Tensor:
        if commands := commands_of(task):
            commands.value[::4] = 0
        return (sizes * (2 * torch.rand(task.actions.shape, generator=noise) - 1)).to(task.device)

    return shake


def _clips(clips: Sequence[Trajectory]) -> dict[str, Any]:
    parts = zip(*((clip.dof_pos, clip.dof_vel, clip.link_quat[:, 0]) for clip in clips), strict=True)
    return {
        name: np.concatenate(part, dtype=np.float32)
        for name, part in zip(("dof_pos", "dof_vel", "quat"), parts, strict=True)
    }


def _reference(run: Recording, manifest: dict[str, Any]) -> dict[str, Any]:
    outputs = run.actions
    if manifest["actions"]["kind"] != "user_defined":
        outputs = runner.limited(runner.unlimited_outputs(manifest, outputs, run.samples), manifest["output_limits"])
    arrays = {"reset": run.reset, "obs": run.observations, "actions": run.actions, "outputs": outputs}
    own = ["motion_frame"] + [
        f"terms/{term['name']}" for term in manifest["observations"] if term["source"] == "user_defined"
    ]
    arrays |= {name: value for name, value in run.samples.items() if name in own or name.startswith("inputs/")}
    return {name: value[:, :REFERENCE_ENVS] for name, value in arrays.items()}
