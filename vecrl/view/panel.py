"""The viewer's controls and read-outs."""

import html
import queue
from collections.abc import Sequence
from typing import Any

import numpy as np
import viser

from vecrl.env.parts import commands_of
from vecrl.env.task import VecTask
from vecrl.view.tape import Frame

GAIN, LOSS = "#2f9e44", "#e03131"


class Panel:
    """viser's threads only put the name of a pressed button in `requests`. The task's thread does the rest."""

    def __init__(self, server: viser.ViserServer, task: VecTask, env: int, has_others: bool) -> None:
        gui, self._dt, self._terms = server.gui, task.dt, list(task.reward_weights)
        self.requests: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.status = ""
        gui.configure_theme(show_logo=False, show_share_button=False)
        gui.set_panel_label(f"vecrl: {type(task).__name__}")
        self._summary = gui.add_html("")
        self.paused: Any = gui.add_checkbox("Pause", False)
        self._requests_from(gui.add_button_group("Robot", ("Step", "Reset", "Push")))
        self.push_speed = gui.add_slider("Push speed", 0.0, 3.0, 0.1, 1.0, hint="m/s, in a random direction")
        self.env = gui.add_number("Environment", env, min=0, max=task.num_envs - 1, step=1)
        self.env.on_update(lambda _: self.requests.put("Follow"))
        self.sliders: list[Any] = []
        if commands := commands_of(task):
            self._names = [axis.name for axis in commands.axes]
            with gui.add_folder("Command"):
                self.steers = gui.add_checkbox("Use sliders", False, hint="Otherwise the task gives the commands")
                for name, unit, low, high in commands.axes:
                    self.sliders.append(gui.add_slider(name, min(low, -1.0), max(high, 1.0), 0.05, 0.0, hint=unit))
                    self.sliders[-1].on_update(lambda _: setattr(self.steers, "value", True))
                self._tracking = gui.add_html("")
        with gui.add_folder("Reward terms, per step"):
            self._rewards = gui.add_html("")
        with gui.add_folder("Show"):
            self.switches = {
                "follows": gui.add_checkbox("Following camera", True),
                "forces": gui.add_checkbox("Contact forces", True),
                "others": gui.add_checkbox("Other environments", True, visible=has_others),
                "rays": gui.add_checkbox("Rays", True, visible=bool(task.sim.core.ray_sensors)),
            }

    def command(self) -> list[float] | None:
        return [slider.value for slider in self.sliders] if self.sliders and self.steers.value else None

    def show(self, frames: Sequence[Frame]) -> None:
        """The means over the latest frames."""
        step = int(frames[-1].step[0])
        where = f'Episode step <span id="step">{step}</span>, {step * self._dt:.1f} s'
        self._summary.content = _block(f"{html.escape(self.status)}<br>{where}" if self.status else where)
        rewards = np.nan_to_num(np.mean([frame.rewards for frame in frames], axis=0))
        largest = np.abs(rewards).max() or 1
        rows = [(html.escape(n), _bar(r / largest), f"{r:+.3f}") for n, r in zip(self._terms, rewards, strict=True)]
        self._rewards.content = _block(_table("rewards", rows))
        if self.sliders:
            pairs = zip(self._names, frames[-1].command, np.mean([f.achieved for f in frames], axis=0), strict=True)
            rows = [(name, f"{asked:+.2f}", f"{achieved:+.2f}") for name, asked, achieved in pairs]
            self._tracking.content = _block(_table("tracking", [("", "asked", "achieved"), *rows]))

    def _requests_from(self, buttons: Any) -> None:
        async def note(_: Any) -> None:  # in viser's loop, before another click can change the value
            self.requests.put(buttons.value)

        buttons.on_click(note)


def _block(content: str) -> str:
    return f'<div style="padding: 0 0.75em 0.5em; font-size: 0.8em; font-variant-numeric: tabular-nums">{content}</div>'


def _table(name: str, rows: Sequence[tuple[str, str, str]]) -> str:
    row = '<tr><td>{}</td><td style="width: 35%; text-align: right">{}</td><td style="text-align: right">{}</td></tr>'
    return f'<table id="{name}" style="width: 100%">{"".join(row.format(*cells) for cells in rows)}</table>'


def _bar(share: float) -> str:
    return f'<div style="height: 0.7em; width: {abs(share):.0%}; background: {GAIN if share > 0 else LOSS}"></div>'
