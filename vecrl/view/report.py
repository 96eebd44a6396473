"""One page of plots about a policy: how it learned, how it moves, and what it withstands."""

import base64
import html
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from vecrl.env.parts import TOUCH_FORCE, commands_of, gaits_of, robot_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, abridged
from vecrl.evaluation.results import figures_of
from vecrl.support.replacing import replacing
from vecrl.view.metric_plots import curriculum_panels, draw_endings, metric_panels
from vecrl.view.overhead import Overhead
from vecrl.view.plots import ACHIEVED, COLOURS, GAIN, LOSS, over_steps, plain_text, smoothed, style
from vecrl.view.robustness_sheet import draw_sheet, sheet_shape
from vecrl.view.task_plots import AlongClips, Goals
from vecrl.view.units import unit_of

FILES = ("report.png", "report.html")
MOST_STEPS, MOST_ENVS, MOST_POINTS, MOST_LINES = 3000, 16, 4000, 6
FOOTFALL_SECONDS = 4.0
COLUMNS = 4
METRICS_TITLE = "The task's metrics in training. A star marks the evaluation, with its 95% interval"
HINGE_AND_SLIDE = {"position": ("rad", "m"), "speed": ("rad/s", "m/s"), "torque": ("N m", "N")}


def check_destination(folder: Path) -> None:
    """An earlier report may be replaced, and nothing else."""
    page = folder / FILES[1]
    if any((folder / name).exists() for name in FILES) and not (page.is_file() and b"vecrl" in page.read_bytes()[:200]):
        raise VecrlError(
            f"{folder} holds {' or '.join(FILES)}, which vecrl did not write. Give --report another folder."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VecrlError(f"Cannot create {folder}: {error.strerror}. Give --report another folder.") from None


class Report:
    """Notes the task's steps from now on. Traces are of `env`, and torques of a few environments."""

    def __init__(self, task: VecTask, env: int) -> None:
        self._task, self._env, self._robot = task, env, robot_of(task)
        self._envs = (env + torch.arange(min(task.num_envs, MOST_ENVS), device=task.device)) % task.num_envs
        self._commands, self._gaits = commands_of(task), gaits_of(task)
        self._overhead = Overhead(task, self._envs)
        self._steps: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._own: dict[str, AlongClips | Goals] = {
            "Along the clip": AlongClips(task),
            "Goals": Goals(task),
        }
        runtime_of(task).listeners += [self._note, *(each.note for each in self._own.values())]

    def save(
        self, folder: Path, title: str, log: Sequence[Mapping[str, Any]], result: Mapping[str, Any], text: str
    ) -> Path:
        """`log` is the lines of the run's metrics.jsonl, and `text` the result as it is printed. Returns the page."""
        try:
            with replacing(folder, FILES) as draft:
                self.figure(title, log, result).savefig(draft / FILES[0], dpi=110)
                picture = base64.b64encode((draft / FILES[0]).read_bytes()).decode()
                (draft / FILES[1]).write_text(
                    f'<!doctype html><meta charset="utf-8"><meta name="generator" content="vecrl">'
                    f'<title>{html.escape(title)}</title><body style="max-width: 1500px; margin: auto">'
                    f'<img style="width: 100%" alt="Plots" src="data:image/png;base64,{picture}">'
                    f"{_tables(result, text)}</body>\n",
                    encoding="utf-8",
                )
        except OSError as error:
            raise VecrlError(f"Cannot write the report to {folder}: {error.strerror or error}.") from None
        return folder / FILES[1]

    def figure(self, title: str, log: Sequence[Mapping[str, Any]], result: Mapping[str, Any]) -> Figure:
        steps = {name: torch.stack(rows).cpu().numpy() for name, rows in self._steps.items()}
        layout: list[Any] = [["return", "length", "terms"]] * bool(log) + [["0", "1", "2"]] * bool(self._commands)
        if self._robot.dof_names:
            layout.append(["footfall" if steps["touching"].any() else "joints", "joints", "torque"])
        layout.append(["path", "endings" if "terminations" in result else "path", "shares"])
        sections = {title: each.panels() for title, each in self._own.items()}
        sections[METRICS_TITLE if log else "The task's metrics"] = metric_panels(log, result)
        sections = {name: each for name, each in (sections | {"Curriculum": curriculum_panels(log)}).items() if each}
        heights = [3.8 * len(layout), *(2.9 * -(-len(each) // COLUMNS) + 0.4 for each in sections.values())]
        heights += [2.4 * sheet_shape(result)[0] + 0.4] if result.get("sweep") else []
        with plain_text():
            figure = Figure(figsize=(16, sum(heights) + 0.5), layout="constrained")
            figure.suptitle(title, fontsize=13)
            first, *rest = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
            axes = first.subplot_mosaic(layout)
            if log:
                _learning(axes, log, result)
            self._motion(axes, steps)
            if "endings" in axes:
                draw_endings(axes["endings"], result)
            _shares(axes["shares"], result["reward_shares"])
            for part, (heading, panels) in zip(rest, sections.items(), strict=False):
                part.suptitle(heading, fontsize=13)
                grid = part.add_gridspec(
                    -(-len(panels) // COLUMNS), min(COLUMNS, len(panels)) if heading in self._own else COLUMNS
                )
                for index, draw in enumerate(panels):
                    draw(part.add_subplot(grid[index]))
            if result.get("sweep"):
                draw_sheet(rest[-1], result)
        return figure

    def _motion(self, axes: Mapping[str, Any], steps: dict[str, Any]) -> None:
        seconds = self._task.dt * (1 + np.arange(len(steps["ended"])))
        for index, (name, unit, *_) in enumerate(self._commands.axes[:3] if self._commands else ()):
            _velocity(axes[str(index)], seconds, steps["command"][:, index], steps["velocity"][:, index])
            self._mark_endings(axes[str(index)], seconds, steps)
            style(axes[str(index)], f"{name} command of environment {self._env}", "time (s)", unit)
        self._overhead.draw(axes["path"], steps)
        if "footfall" in axes:
            self._footfall(axes["footfall"], seconds, steps)
        if "joints" in axes:
            self._joints(axes["joints"], seconds, steps)
            self._torques(axes["torque"], steps["speed"], steps["torque"])

    def _note(self, info: Mapping[str, Any]) -> None:
        robot, env = self._robot, self._env
        if len(self._steps["ended"]) >= MOST_STEPS:
            return
        now = {"ended": self._task.reset_buf[env], "dof_pos": robot.dof_pos[env]}
        now |= {"terminated": self._task.terminated[env], **self._overhead.now()}
        now |= {f"cause/{name}": mask[env] for name, mask in info["terminations"].items()}
        now |= {"speed": robot.dof_vel[self._envs], "torque": robot.dof_force[self._envs]}
        now["touching"] = (
            self._gaits[0].touching()[env] if self._gaits else robot.contact_force[env].norm(dim=1) > TOUCH_FORCE
        )
        if self._commands:
            now["command"] = self._commands.followed[env]
            now["velocity"] = self._commands.achieved()[env]
        for name, value in now.items():
            self._steps[name].append(value.clone())

    def _mark_endings(self, axes: Any, seconds: Any, steps: Mapping[str, Any]) -> None:
        """A trace jumps where its episode ends."""
        causes = [name.removeprefix("cause/") for name in steps if name.startswith("cause/") and steps[name].any()]
        ending = "termination" + f" ({abridged(causes, 2)})" * bool(causes)
        timed_out = steps["ended"] & ~steps["terminated"]
        marks = (ending, steps["terminated"], (LOSS, "-")), ("time-out", timed_out, ("grey", ":"))
        for label, where, look in marks:
            if where.any():
                axes.vlines(seconds[where], 0, 1, *look, label=label, transform=axes.get_xaxis_transform(), linewidth=1)

    def _unit(self, quantity: str) -> str:
        slides = sorted({dof.kind == "slide" for dof in self._robot.rows.asset.dofs}) or [False]
        return f"{quantity} ({' or '.join(HINGE_AND_SLIDE[quantity][slide] for slide in slides)})"

    def _footfall(self, axes: Any, seconds: Any, steps: Mapping[str, Any]) -> None:
        dt, touching = self._task.dt, steps["touching"]
        if self._gaits:
            columns, links = list(range(touching.shape[1])), self._gaits[0].feet.tolist()
        else:
            columns = links = sorted(n for n in np.argsort(-touching.sum(0))[:MOST_LINES] if touching[:, n].any())
        length = round(FOOTFALL_SECONDS / dt)
        first = min(round(1 / dt), max(len(touching) - length, 0))  # once the robot has landed
        for row, column in enumerate(columns):
            edges = np.flatnonzero(np.diff(np.r_[0, touching[first : first + length, column], 0])).reshape(-1, 2)
            spans = [(dt * (first + start), dt * (end - start)) for start, end in edges]
            axes.broken_barh(spans, (row - 0.35, 0.7), color=ACHIEVED)
        shares = touching.mean(0)
        labels = [f"{self._robot.body_names[n]}, {shares[c]:.0%}" for n, c in zip(links, columns, strict=True)]
        axes.set(yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5))
        shown = slice(first, first + length)
        self._mark_endings(axes, seconds[shown], {name: rows[shown] for name, rows in steps.items()})
        kind = "Links" if self._robot.rows.is_fixed else "Footfall"
        style(axes, f"{kind}: in contact, and share of the time", "time (s)", "link")

    def _joints(self, axes: Any, seconds: Any, steps: Mapping[str, Any]) -> None:
        for name, trace, colour in zip(self._robot.dof_names[:MOST_LINES], steps["dof_pos"].T, COLOURS, strict=False):
            axes.plot(seconds, trace, label=name, color=colour, linewidth=1.2)
        self._mark_endings(axes, seconds, steps)
        style(axes, f"Joint positions of environment {self._env}", "time (s)", self._unit("position"))

    def _torques(self, axes: Any, speeds: Any, torques: Any) -> None:
        """Joints with the same limits share a colour and an outline."""
        robot, groups = self._robot, defaultdict(list)
        limits = torch.stack([robot.dof_effort_limits, robot.drive_corner_speed, robot.dof_vel_limits], 2)[self._env]
        for joint, own in enumerate(limits.tolist()):
            groups[tuple(own)].append(joint)
        fastest = 1.1 * np.abs(np.nan_to_num(speeds)).max(initial=1e-3)
        tops = [top for _, _, top in groups if top < 4 * fastest]  # a far limit would squeeze the points into a line
        reach = max([fastest, *(1.05 * top for top in tops)])
        for index, ((effort, corner, top), joints) in enumerate(groups.items()):
            colour, stride = COLOURS[index % len(COLOURS)], speeds[..., joints].size // MOST_POINTS + 1
            points = (values[..., joints].ravel()[::stride] for values in (speeds, torques))
            axes.plot(*points, ".", markersize=2, alpha=0.3, color=colour, markeredgewidth=0)
            axes.plot([], [], color=colour, label=_shared_name([robot.dof_names[joint] for joint in joints]))
            if np.isfinite(effort):
                corner, top = min(corner, top, 10 * reach), min(top, 10 * reach)
                outline = np.array([(-10 * reach, effort), (corner, effort), (top, 0), (10 * reach, 0)]).T
                for side in (outline, -outline):
                    axes.plot(*side, color=colour, linewidth=1.2)
        axes.set_xlim(-reach, reach)
        style(axes, "Torque against speed, with the limits", self._unit("speed"), self._unit("torque"))


def _tables(result: Mapping[str, Any], text: str) -> str:
    """The first of the printed tables gains a column of units."""
    figures, spread = {"episodes": result["episodes"]} | figures_of(result), figures_of(result["spread"])
    rows = []
    for key, value in figures.items():
        if not key.startswith("terminations/") and (name := key.removeprefix("metrics/")).count("/") != 2:
            own = spread.get(key)
            more = [*own["interval"], own["std"], own["min"], own["max"]] if own else []
            cells = "".join(f'<td align="right">{each:.4g}' if np.isfinite(each) else "<td>" for each in more)
            rows.append(f'<tr><td>{html.escape(name)}<td align="right">{value:.6g}<td>{unit_of(name)}{cells}')
    changes = dict.fromkeys(run["change"] for run in result.get("sweep", ()))
    key = " ".join(f"The sweep's {change} is in {unit_of(change)}." for change in changes if unit_of(change))
    rest = html.escape(text.partition("\n\n")[2])
    head = '<tr align="left"><th>Evaluation<th>Value<th>Unit<th colspan="2">95% interval<th>Std<th>Min<th>Max'
    table = f'<table style="font-family: monospace; border-spacing: 1em 0">{head}{"".join(rows)}</table>'
    return f"{table}<pre>{rest}</pre>{key}"


def _learning(axes: Mapping[str, Any], log: Sequence[Mapping[str, Any]], result: Mapping[str, Any]) -> None:
    steps = [line["env_steps"] for line in log]
    for name, title in (("return", "Return"), ("length", "Episode length")):
        key = f"mean_{name}"
        values, final = np.array([line.get(key) for line in log], float), result.get(key, np.nan)
        if "mean_reward" not in log[0]:  # such a log repeats its last figure while no episode ends
            values[1:][np.diff(values) == 0] = np.nan
        label = "training" if np.isfinite(values).any() else "training: no whole episodes"
        axes[name].plot(steps, values, ".-", markersize=5, color=ACHIEVED, label=label)
        axes[name].plot(steps[-1], final, "*", markersize=13, color=GAIN, label=f"evaluation: {final:.4g}")
        axes[name].update_datalim([(0, 0)])
        over_steps(axes[name], title, unit_of(key))
    terms = {name: np.array([line["rewards"].get(name) for line in log], float) for name in log[-1]["rewards"]}
    largest = sorted(terms, key=lambda name: -np.abs(np.nan_to_num(terms[name])).mean())[:MOST_LINES]
    for name, colour in zip(largest, COLOURS, strict=False):
        axes["terms"].plot(steps, smoothed(terms[name], len(log) // 50), label=name, color=colour, linewidth=1.2)
    total = np.array([line.get("mean_reward") for line in log], float)
    if np.isfinite(total).any():
        axes["terms"].plot(steps, smoothed(total, len(log) // 50), label="total", color="black", linewidth=1.5)
    over_steps(axes["terms"], "Reward in training, and its largest terms", "reward per step")


def _velocity(axes: Any, seconds: Any, commanded: Any, achieved: Any) -> None:
    axes.plot(seconds, achieved, color=ACHIEVED, linewidth=1, label="achieved")
    axes.step(seconds, commanded, color="black", linewidth=1.3, linestyle="--", label="commanded")


def _shares(axes: Any, shares: Mapping[str, float]) -> None:
    names = sorted(shares, key=lambda name: shares[name])
    values = 100 * np.nan_to_num([shares[name] for name in names])
    bars = axes.barh(names, values, color=[GAIN if value > 0 else LOSS for value in values])
    axes.bar_label(bars, [f"{value:+.1f}" for value in values], padding=3, fontsize=8)
    axes.set_xlim(min(values.min(), 0) - 12, max(values.max(), 0) + 12)
    style(axes, "Reward shares", "% of the sum of the terms' sizes", "term")


def _shared_name(names: Sequence[str]) -> str:
    """Such as "hip, thigh", from FL_hip_joint, FL_thigh_joint, FR_hip_joint and so on."""
    if len(names) == 1:
        return names[0]
    kinds = list(dict.fromkeys(name.removesuffix("_joint").split("_", 1)[-1] for name in names))
    return ", ".join(kinds) if len(kinds) <= 3 else f"{len(names)} joints"
