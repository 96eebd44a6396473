"""Checks a GPU against the recorded CPU result, times its physics, and trains Cartpole and Quadruped on it.

It needs no MuJoCo and no other robot files, and compiles no CPU kernel.
"""

import argparse
import sys

import torch
import warp as wp

import vecrl
from benchmarks import reference
from benchmarks.training import SECONDS, train_and_judge
from vecrl.bench import standing
from vecrl.sim.devices import resolve_device

# The same bits are the goal. Failing that, one control step must agree to rounding: later ones amplify any change.
FIRST_STEP_TOLERANCE = 1e-3  # rad/s


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim_device", default="cuda:0", help="cpu rehearses the check where there is no GPU")
    parser.add_argument("--num_envs", type=int, nargs="+", default=[4096, 16384, 65536], help="for the timing")
    parser.add_argument("--tasks", nargs="*", choices=SECONDS, default=list(SECONDS), help="to train")
    arguments = parser.parse_args(argv)
    try:
        device = str(resolve_device(arguments.sim_device))
    except vecrl.VecrlError as error:
        print(f"VecrlError: {error}", file=sys.stderr)
        return error.exit_status
    name = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{name}, torch {torch.__version__}, Warp {wp.__version__}", flush=True)

    same, first, last = reference.compare(device)
    figures = (
        f"speeds differ by up to {first:.1e} after one control step, and {last:.1e} after {reference.CONTROL_STEPS}"
    )
    print(f"Against the CPU's record: {'the same bits' if same else figures}", flush=True)
    passed = [first <= FIRST_STEP_TOLERANCE]

    for num_envs in arguments.num_envs:
        sim = standing.standing_sim(standing.BUILT_IN_ROBOT, num_envs, device)
        targets = standing.random_targets(sim, 50)
        standing.steps_per_second(sim, targets[:5])
        print(f"Physics, {num_envs:,} quadrupeds: {standing.steps_per_second(sim, targets):,.0f} steps/s", flush=True)

    passed += [train_and_judge(task, 0, device) for task in arguments.tasks]
    print("All checks passed." if all(passed) else "Some checks FAILED.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
