"""Puts every control to use, in some of the environments of a scene."""

import torch

from benchmarks import reference


def started():
    """Returns the reference scene's simulator, and its live readings."""
    sim = reference.started(reference.load()[0], "cpu", 1, reference.RULES["mjcf"])
    return sim, use_controls(sim) + dynamics_of(sim)


def use_controls(sim):
    """Those of the step's own kernel. Returns the force sensors and the filtered contact forces."""
    random, sensors = torch.Generator().manual_seed(0), []
    for actor in map(sim.actor, sim.actor_names):
        last, draws = actor.body_names[-1], torch.rand(4, sim.num_envs, 3, generator=random)
        some, rows = draws[3, :, 0] < 0.6, actor.rows
        sensors += actor.force_sensor(last)
        actor.set_body_forces(draws[0], 0.1 * draws[1], local=True, points=0.1 * draws[2], bodies=last, envs=some)
        if sim.core.blueprint.actors[actor.name].collide and any(link.shapes for link in rows.asset.links):
            actor.set_parameters(restitution=draws[3, :, 2:], envs=some)
            sensors.append(actor.contact_force_from(".*" if rows.index % 2 else "ground"))
        if actor.dof_names:
            actor.set_dof_velocity_targets(draws[3, :, 1:2].expand_as(actor.dof_vel), envs=some)
        elif rows.tree["first_body"] not in sim.core.model.mechanisms.mounted_bodies:
            actor.set_parameters(scale=0.7 + 0.6 * draws[3, :, 1], envs=some)
    return sensors


def dynamics_of(sim):
    actors = list(map(sim.actor, sim.actor_names))
    return [each for a in actors for each in (a.jacobian(a.body_names[-1]), a.mass_matrix, a.bias_force)]
