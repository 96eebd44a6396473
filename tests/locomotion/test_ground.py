"""Scans, rewards and spawns measure from the ground that the robot is on."""

import pytest
import torch

import vecrl
from vecrl.locomotion import HeightScan

STILL = {"task": {"start_noise": 0, "push_speed": 0}, "randomize": {}}


def slabs(*boxes):
    """A ground mesh of boxes, each given by its lowest and its highest corner."""
    import trimesh

    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes])
    return mesh.vertices, mesh.faces


def walker_on(base, *boxes):
    class Walker(vecrl.load_task(base)):
        def create_ground(self, scene):
            if base == "QuadrupedRough":
                super().create_ground(vecrl.Scene())
            scene.add_ground_mesh(slabs(*boxes))

    return vecrl.make(Walker, 2, "cpu", overrides=STILL | {"task.terrain": {"rough": 1}} if "Rough" in base else STILL)


FLOOR, ROOF = ((-40, -40, -1), (40, 40, 0)), ((-40, -40, 1.9), (40, 40, 2))


def test_a_scan_under_a_roof_sees_the_floor_and_a_step_above_the_root():
    task = walker_on("Quadruped", FLOOR, ROOF, ((0.5, -1, -0.5), (2, 1, 0.8)))
    task.robot.set_root_state(pos=(0, 0, 0.3))
    heights = HeightScan(task, task.robot, points=(3, 1), spacing=1).read()
    assert heights[0].tolist() == pytest.approx([0.3, 0.3, -0.5], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "boxes"),
    [
        ("QuadrupedRough", [FLOOR, ROOF]),
        ("Quadruped", [FLOOR, ROOF]),
        ("Biped", [((-40, -40, -1), (40, 40, 1.5))]),
        ("QuadrupedJump", [((-40, -40, -1), (40, 40, -0.5))]),
    ],
)
def test_rewards_and_terminations_are_those_of_an_open_floor(base, boxes):
    tasks = walker_on(base, FLOOR), walker_on(base, *boxes)
    for _ in range(5):
        usual, here = (task.step(torch.zeros(2, task.num_actions))[4] for task in tasks)
    for part in ("rewards", "terminations"):
        torch.testing.assert_close(here[part], usual[part], atol=2e-3, rtol=0)
