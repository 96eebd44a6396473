"""What each of a controller's readings and inputs adds to a standing quadruped's control step, on one thread."""

import argparse
import time
from collections.abc import Callable

import vecrl
from vecrl.bench import standing

USES: dict[str, Callable[[vecrl.Actor], object]] = {
    "nothing": lambda robot: None,
    "one Jacobian": lambda robot: robot.jacobian(robot.body_names[-1]),
    "the mass matrix": lambda robot: robot.mass_matrix,
    "the bias force": lambda robot: robot.bias_force,
    "all three": lambda robot: (robot.jacobian(robot.body_names[-1]), robot.mass_matrix, robot.bias_force),
    "force sensors": lambda robot: robot.force_sensor(robot.body_names[-1]),
    "a filtered contact force": lambda robot: robot.contact_force_from("ground"),
    "velocity targets": lambda robot: robot.set_dof_velocity_targets(0.0),
    "restitution": lambda robot: robot.set_parameters(restitution=0.5),
}
SETTLING, TIMED = 25, 10  # control steps


def standing_with(use: Callable[[vecrl.Actor], object], num_envs: int) -> vecrl.Sim:
    scene = vecrl.Scene(dt=standing.DT)
    scene.add_ground()
    scene.add_actor("robot", vecrl.load_asset(standing.BUILT_IN_ROBOT), pos=(0, 0, 0.35))
    sim = vecrl.Sim(scene, num_envs, "cpu", num_threads=1)
    robot = sim.actor("robot")
    robot.set_drive(stiffness=60.0, damping=2.0)
    robot.set_dof_state(pos=standing.POSE)
    robot.set_dof_targets(standing.POSE)
    sim.step(SETTLING * standing.DECIMATION)
    use(robot)
    return sim


def seconds_of(sim: vecrl.Sim) -> float:
    start = time.process_time()
    for _ in range(TIMED):
        sim.step(standing.DECIMATION)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num_envs", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    sims = [standing_with(use, arguments.num_envs) for use in USES.values()]
    rounds = [list(map(seconds_of, sims)) for _ in range(arguments.repeats)]
    plain, *others = map(min, zip(*rounds, strict=True))
    print(f"A control step takes {1e6 * plain / TIMED / arguments.num_envs:.2f} us for each environment.")
    for name, seconds in zip(list(USES)[1:], others, strict=True):
        print(f"With {name}: {seconds / plain:.2f} times as long")


if __name__ == "__main__":
    main()
