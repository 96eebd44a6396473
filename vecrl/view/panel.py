"""The viewer's controls and read-outs."""

import html
import queue
from collections.abc import Sequence
from typing import Any

import numpy as np
import viser

from vecrl.env.parts import commands_of, places_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.view.scenery import Scenery
from vecrl.view.tape import Frame

GAIN, LOSS = "#2f9e44", "#e03131"


class Panel:
    """viser's threads only put the name of a pressed button in `requests`. The task's thread does the rest."""

    def __init__(self, server: viser.ViserServer, task: VecTask, scenery: Scenery, env: int, has_others: bool) -> None:
        gui, self._dt, self._terms = server.gui, task.dt, list(task.reward_weights)
        self.requests: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.status, self._scenery, self._places = "", scenery, places_of(task)
        self.successes = [0.0, 0.0]  # and the episodes that they are of
        gui.main_panel.dock_right()  # afloat, it would cover the robot in a small window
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
            self._names = [f"{axis.name}, {axis.unit}" for axis in commands.axes]
            with gui.add_folder("Command"):
                self.steers: Any = gui.add_checkbox("Use sliders", False, hint="Otherwise the task gives the commands")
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
                "others": gui.add_checkbox("Other environments", not scenery.has_company, visible=has_others),
                "rays": gui.add_checkbox("Rays", True, visible=bool(task.sim.core.ray_sensors)),
                "markers": gui.add_checkbox("Markers", True, visible=runtime_of(task).defines("compute_markers")),
            }

    def command(self) -> list[float] | None:
        return list(map(held_in_range, self.sliders)) if self.sliders and self.steers.value else None

    def let_go(self) -> None:
        if self.sliders and self.steers.value:
            self.steers.value = False

    def show(self, frames: Sequence[Frame]) -> None:
        """The means over the latest frames."""
        step = int(frames[-1].step[0])
        where = f'Episode step <span id="step">{step}</span>, {step * self._dt:.1f} s'
        x, y, _ = np.nan_to_num(self._scenery.subject(frames[-1].pos[0])).tolist()
        tiles = [
            f'Tile: <span id="tile">{html.escape(name)}</span>' for p in self._places if (name := p.place_at(x, y))
        ]
        won, ended = self.successes
        tiles += [f'Success: <span id="success">{won / ended:.0%}</span> of recent episodes'] if ended else []
        self._summary.content = _block("<br>".join(filter(None, [html.escape(self.status), where, *tiles])))
        rewards = np.nan_to_num(np.mean([frame.rewards for frame in frames], axis=0))
        largest = np.abs(rewards).max() or 1
        rows = [(html.escape(n), _bar(r / largest), f"{r:+.3f}") for n, r in zip(self._terms, rewards, strict=True)]
        self._rewards.content = _block(_table("rewards", rows))
        if self.sliders:
            pairs = zip(self._names, frames[-1].command, np.mean([f.achieved for f in frames], axis=0), strict=True)
            rows = [(html.escape(name), f"{asked:+.2f}", f"{achieved:+.2f}") for name, asked, achieved in pairs]
            self._tracking.content = _block(_table("tracking", [("", "asked", "achieved"), *rows]))

    def _requests_from(self, buttons: Any) -> None:
        async def note(_: Any) -> None:  # in viser's loop, before another click can change the value
            self.requests.put(buttons.value)

        buttons.on_click(note)


def held_in_range(field: Any) -> float:
    """viser takes whatever is typed. The field is set to the number that is used."""
    value = float(np.clip(np.nan_to_num(field.value), field.min, field.max))
    if value != field.value:
        field.value = value
    return value


def _block(content: str) -> str:
    return f'<div style="padding: 0 0.75em 0.5em; font-size: 0.8em; font-variant-numeric: tabular-nums">{content}</div>'


def _table(name: str, rows: Sequence[tuple[str, str, str]]) -> str:
    row = '<tr><td>{}</td><td style="width: 35%; text-align: right">{}</td><td style="text-align: right">{}</td></tr>'
    return f'<table id="{name}" style="width: 100%">{"".join(row.format(*cells) for cells in rows)}</table>'


def _bar(share: float) -> str:
    return f'<div style="height: 0.7em; width: {abs(share):.0%}; background: {GAIN if share > 0 else LOSS}"></div>'
