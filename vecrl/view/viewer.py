"""The viewer: plays a task's steps in the browser at their own pace, and lets the user steer one environment."""

import collections
import contextlib
import math
import queue
import random
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from vecrl.env.parts import commands_of, robot_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.support.rotations import Array
from vecrl.view.horizon import Horizon
from vecrl.view.markers import Markers
from vecrl.view.panel import Panel, held_in_range
from vecrl.view.server import directions, start_server, stop_server
from vecrl.view.stage import Stage
from vecrl.view.tape import Frame, Tape

LONGEST_QUEUE = 2.0  # s; a task that outruns the clock is shown in clips of this length
READ_OUT_SECONDS = 0.4


class Shot(NamedTuple):
    frame: Frame
    horizon: Array
    is_cut: bool  # whether it does not follow from the shots before it


class Viewer:
    """The task's loop calls `exchange` after every `steps` steps. A thread draws up to `rate` frames a second."""

    def __init__(self, task: VecTask, env: int, steps: int, rate: float, host: str | None, port: int | None) -> None:
        self._task, self._env, self._rate = task, env, rate
        markers = Markers(task)
        self._tape, self._server = Tape(task, steps, env, markers), start_server(host, port)
        try:
            self._stage = Stage(self._server, task, self._tape.count, markers)
            self._horizon = Horizon(task, self._stage.scenery, self._stage.distance)
            self.panel = Panel(self._server, task, self._stage.scenery, env, has_others=self._tape.count > 1)
            self.directions = directions(self._server)
        except BaseException:
            stop_server(self._server)
            raise
        self._queue = collections.deque(self._shots([self._tape.present()], is_cut=True))
        self._is_skipping = False
        self._lag, self._last_exchange = 0.0, time.perf_counter()  # how long the queue should last
        self._steered = torch.zeros(task.num_envs, 1, dtype=torch.bool, device=task.device)
        self._held = tuple[float, ...]()
        if commands := commands_of(task):
            value = self._commands = commands.value
            self._command, self._own_command = torch.zeros_like(value[0]), torch.zeros_like(value[0])
            runtime_of(task).steering.append(lambda: torch.where(self._steered, self._command, value, out=value))
        runtime_of(task).listeners.append(self._tape.note)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._play, name="vecrl viewer", daemon=True)
        self._thread.start()

    def exchange(self, interrupted: Callable[[], bool] = lambda: False) -> bool:
        """Hands over the last steps, and waits while paused. Returns whether it has changed the task's state."""
        self._lag += 0.3 * (time.perf_counter() - self._last_exchange - self._lag)
        waiting = len(self._queue) * self._task.dt
        self._is_skipping = waiting > (self._lag if self._is_skipping else LONGEST_QUEUE + self._lag)
        if self._server.get_clients() and not self._is_skipping:
            self._queue.extend(self._shots(self._tape.take()))
            self.panel.successes = self._tape.successes.tolist()
        changed = False
        while not interrupted():
            try:
                request = self.panel.requests.get(block=self.panel.paused.value, timeout=0.05)
            except queue.Empty:
                if self.panel.paused.value and not self._server.get_clients():  # nobody is left to end the pause
                    self.panel.paused.value = False
                if self.panel.paused.value:
                    continue
                break
            if request == "Step":
                self.panel.paused.value = True
                break
            changed |= self._serve(request)
        if not self._server.get_clients():
            self.panel.let_go()
        self._last_exchange = time.perf_counter()
        return self._steer() or changed

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        stop_server(self._server)

    def _shots(self, rows: list[Array], is_cut: bool = False) -> list[Shot]:
        frames = [self._tape.frame(row) for row in rows]
        horizons = self._horizon.measure([frame.pos[0] for frame in frames])
        return [Shot(frame, horizon, is_cut) for frame, horizon in zip(frames, horizons, strict=True)]

    def _serve(self, request: str) -> bool:
        if request == "Follow":
            self._env = int(held_in_range(self.panel.env))
            self._tape.follow(self._env)
        elif request == "Reset":
            self._task.reset([self._env])
            self._tape.rewards[self._env] = 0
        else:
            self._push(held_in_range(self.panel.push_speed))
        self._queue.clear()
        self._queue.extend(self._shots([self._tape.present()], is_cut=True))
        self._is_skipping = False
        return request != "Follow"

    def _push(self, speed: float) -> None:
        robot, env, angle = robot_of(self._task), [self._env], random.SystemRandom().uniform(0, math.tau)
        if not robot.rows.is_fixed:
            kick = robot.root_lin_vel.new_tensor([math.cos(angle), math.sin(angle), 0])
            robot.set_root_state(lin_vel=robot.root_lin_vel[env] + speed * kick, envs=env)
        elif robot.dof_names:
            robot.set_dof_state(vel=robot.dof_vel[env] + math.copysign(speed, math.cos(angle)), envs=env)

    def _steer(self) -> bool:
        command = self.panel.command()
        held = (self._env, *command) if command else ()
        if held == self._held:
            return False
        if self._held:  # or it would keep the sliders' command until the task next draws one
            self._commands[int(self._held[0])] = self._own_command
        self._held = held
        self._steered.zero_()
        if held:
            self._steered[self._env] = True
            self._own_command.copy_(self._commands[self._env])
            self._command.copy_(torch.tensor(held[1:]))
        return True

    def _play(self) -> None:
        dt, recent = self._task.dt, collections.deque[Shot](maxlen=math.ceil(READ_OUT_SECONDS * self._rate))
        owed, last_tick, last_read_out, drawn = 1.0, time.perf_counter(), 0.0, None
        while not self._closing.wait(1 / self._rate):
            now = time.perf_counter()
            # Slower than the clock, if that is how the steps come.
            pace = min(len(self._queue) * dt / max(self._lag, 1e-3), 1)
            owed, last_tick = min(owed + pace * (now - last_tick) / dt, len(self._queue)), now
            shots = self._pop(max(int(owed), self.panel.paused.value))
            owed = max(owed - len(shots), 0)
            if shots and recent and (shots[0].is_cut or shots[-1].frame.step < recent[-1].frame.step):
                recent.clear()
            recent.extend(shots[-1:])
            switches = {name: switch.value for name, switch in self.panel.switches.items()}
            if recent:
                with self._server.atomic():
                    if shots or switches != drawn:
                        self._stage.draw(recent[-1].frame, len(shots) * dt, **switches)
                    self._stage.aim(recent[-1].horizon, 1 / self._rate, follows=switches["follows"])
                drawn = switches
            if recent and now > last_read_out + READ_OUT_SECONDS and self._server.get_clients():
                self.panel.show([shot.frame for shot in recent])
                last_read_out = now

    def _pop(self, count: int) -> list[Shot]:
        """The task's thread may clear the queue meanwhile."""
        shots = []
        with contextlib.suppress(IndexError):
            for _ in range(count):
                shots.append(self._queue.popleft())
        return shots
