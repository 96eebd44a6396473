"""Decides whether a run trains with symmetry, as `train.symmetry` asks, and says why if it does not."""

from typing import Any

import torch

from vecrl.env.loader import is_built_in, task_settings
from vecrl.env.parts import Actuation
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, printable
from vecrl.learn.collectives import Peers
from vecrl.learn.learner import Learner
from vecrl.learn.symmetry import Mirrors
from vecrl.robots.mirror import NotSymmetricError
from vecrl.training.mirror.search import Finding, find_mirrors


class Symmetry:
    """Ties the new networks of `learner`, if they are to be tied. `stored` are the plain settings for checkpoints."""

    @torch.no_grad()
    def __init__(self, task: VecTask, learner: Learner, peers: Peers, stored: dict[str, Any]) -> None:
        self._settings, self._stored = task.settings.train, stored["train"]
        self._learner, self._is_required = learner, task.settings.train.symmetry is True
        self.note = ""  # a line for the user
        is_legged = any(isinstance(part, Actuation) for part in runtime_of(task).parts)
        if not (self._is_required or (task.settings.train.symmetry is None and is_legged)):
            return
        found = peers.from_first(None if peers.rank else self._find(task))
        if isinstance(found, Mirrors):
            self._settle(True, "Symmetry: on, so the policy treats left and right alike")
            learner.tie(found)
        else:
            self._give_up(str(found))

    @torch.no_grad()
    def adopt_learned_networks(self) -> None:
        """Call when another run's networks have replaced the new ones. Tying them now would ruin their policy."""
        if self._learner.breaks_ties():
            self._give_up("the networks that it starts from were trained without this symmetry")

    def _find(self, task: VecTask) -> Mirrors | str:
        """Or else the reason why there are none."""
        if roles := self._learner.networks.own_roles:
            return f"the task has its own {roles[0]}, whose weights cannot be tied"
        if runtime_of(task).defines("step") and not self._is_required:
            return (
                "the task overrides step, which the check cannot follow. If it is symmetric, pass train.symmetry=true"
            )
        try:
            finding = find_mirrors(task)
        except NotSymmetricError as error:
            return str(error)
        except Exception as error:  # the task's code may not bear a second, smaller copy
            if self._is_required:
                raise
            return f"a small copy of the task, made to check it, failed with {error!r}"
        if not self._is_required and (doubt := _doubt(task, finding)):
            return f"{doubt} never varied in the check. If it is symmetric, pass train.symmetry=true"
        return finding.mirrors

    def _give_up(self, reason: str) -> None:
        if self._is_required:
            raise VecrlError(printable(f"train.symmetry is true, but {reason}. Pass train.symmetry=false."))
        self._learner.tie(None)
        self._settle(False, f"Symmetry: off, since {reason}")

    def _settle(self, is_on: bool, note: str) -> None:
        """The run stores the choice, so that no later release resumes it in another way."""
        self.note, self._stored["symmetry"] = printable(note), is_on
        object.__setattr__(self._settings, "symmetry", is_on)


def _doubt(task: VecTask, finding: Finding) -> str:
    """A term of the user's own that the check could not judge. A rare reward for one side would look the same."""
    if is_built_in(type(task)):
        return ""
    bases = [base for base in type(task).__mro__ if issubclass(base, VecTask) and is_built_in(base)]
    known = task_settings(bases[0], {}).rewards if bases else {}
    doubts = [f"the reward '{name}'" for name in finding.unchecked["rewards"] if name not in known]
    if runtime_of(task).defines("update_curriculum"):  # which may bring a constant to life
        doubts += [f"the observation '{name}'" for name in finding.unchecked["observations"]]
    return next(iter(doubts), "")
