"""Has a kernel take steps with a known answer, and reads that back through torch."""

import functools

import torch

from vecrl.assets.description import Asset, Body, Joint, Link, Pose
from vecrl.assets.primitives import sphere
from vecrl.errors import VecrlError
from vecrl.physics.compiler import Variant
from vecrl.physics.model import Model
from vecrl.physics.records import FREE_ROOTS
from vecrl.sim.diagnosis import CLOSING
from vecrl.sim.scene import Scene
from vecrl.sim.table import Table

ENVS, STEPS, DT, GRAVITY = 40, 10, 0.01, -8.0  # more environments than one block has


@functools.cache
def check_kernel(device: torch.device, variant: Variant) -> None:
    """A weight falls, in the very kernel that a scene is about to use. So nothing else has to be compiled."""
    scene, ball = Scene(DT, (0, 0, GRAVITY)), sphere(0.1, 1.0)
    if is_free := variant.features & FREE_ROOTS:
        scene.add_actor("weight", ball)
    elif variant.bodies >= 2:
        sliding = Body(1, 0, Pose(), Joint("rail", "slide", (0, 0, 1)), ball.bodies[0].inertial)
        rail = Asset("rail", (ball.bodies[0], sliding), (Link("base", 0), Link("weight", 1)))
        scene.add_actor("weight", rail, fixed_base=True)
    else:
        return  # the kernel has room for one fixed body, and nothing to compute
    try:
        start = torch.arange(ENVS, dtype=torch.float32, device=device)
        expected = DT * (STEPS * start + GRAVITY * DT * STEPS * (STEPS + 1) / 2)
        table = Table(Model(scene.blueprint), ENVS, device, threads=1, variant=variant)
        table.fields["dof_vel"][:, 2 if is_free else 0] = start
        table.launch(STEPS)
        heights = table.fields["body_pos"][:, -1, 2]
        if torch.allclose(heights, expected, atol=1e-4):
            return
        fault = f"a falling weight ended at {heights[0].item():.4g} m, and should be at {expected[0].item():.4g} m"
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # Warp raises plain Exceptions
        fault = " ".join(str(error).split())
    remedy = f"Run `vecrl doctor` to check the driver and the builds. {CLOSING}"
    if device.type == "cpu":
        remedy = "Clear Warp's cache, whose folder `vecrl doctor` names, and reinstall warp-lang."
    raise VecrlError(f"The physics kernel does not work on {device}: {fault}. {remedy}")
