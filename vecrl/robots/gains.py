"""Chooses the PD gains of a legged robot: the file's own, or ones that are shown to hold its pose."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vecrl.robots import biped
from vecrl.robots.anatomy import Anatomy
from vecrl.robots.legs import trace
from vecrl.robots.linkages import levers_of, passive_dofs
from vecrl.robots.statics import Statics
from vecrl.support.rotations import Array

logger = logging.getLogger(__name__)

ANKLE_SHARE = 0.3  # of the other joints' gains, so that a sole settles flat on the ground
USUAL_LEVER = 0.125  # leg lengths by which a radian of a standing knee lifts the foot
STROKE = 0.25  # rad that a joint outside the legs may yield, under its load or at its effort limit
SLIDE_STROKE = 0.02  # the same in leg lengths
WHEEL_TIME = 0.06  # s in which wheels bring a robot of the reference size up to speed
SERVO_MASS = 10.0  # kg; a lighter biped falls too fast to be left to its policy, so its gains must balance it
FACTORS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)  # on the legs' gains, tried in turn
BALANCE_MARGIN = 2.0  # a biped must balance on gains that are this much softer, or the least nudge would topple it
MOST_SINKING = 0.15  # of the standing height
COLLAPSED = 0.4  # the same, for a file's own gains


@dataclass(frozen=True)
class Gains:
    """Each has an entry for each dof."""

    stiffness: Array
    damping: Array
    motor_sizes: Array  # as shares of a leg's motor
    is_limp: Array  # whether the file's gains are too soft to hold what the joint carries


def choose_gains(anatomy: Anatomy, pose: Sequence[float], height: float, given: dict[int, float]) -> Gains:
    """`given` has the stiffnesses that the user chose, by dof."""
    asset, dofs = anatomy.asset, np.arange(len(pose))
    statics = Statics(asset, pose, _contacts(anatomy, pose), anatomy.length)
    usual, in_legs = 0.5 * anatomy.weight_torque, np.isin(dofs, anatomy.leg_dofs)
    is_wheel, has_motor = np.isin(dofs, anatomy.wheels), ~np.isin(dofs, passive_dofs(asset))
    strokes = np.array([SLIDE_STROKE * anatomy.length if dof.kind == "slide" else STROKE for dof in asset.dofs])
    efforts, holding = np.array([dof.effort_limit or np.inf for dof in asset.dofs]), statics.worst_loads() / strokes
    motor_sizes = np.where(in_legs | is_wheel, 1, np.minimum(efforts / strokes / usual, 1)) * has_motor
    found = np.where(in_legs, usual * _leg_shares(anatomy, pose), np.maximum(usual * motor_sizes, holding))

    stated, stated_damping = np.zeros((2, len(dofs)))
    for actuator in (actuator for actuator in asset.actuators if actuator.dof):
        dof = [each.name for each in asset.dofs].index(actuator.dof)
        stated[dof], stated_damping[dof] = stated[dof] + actuator.stiffness, stated_damping[dof] + actuator.damping
    stated *= ~is_wheel
    is_given = np.isin(dofs, list(given))
    stated[list(given)] = list(given.values())
    trial = _Trial(anatomy, statics, height, is_wheel | ~in_legs & has_motor)
    from_file = in_legs & (stated > 0) & ~is_given
    if from_file.any() and not trial.holds(np.where(stated > 0, stated, found) * has_motor, COLLAPSED):
        logger.warning("On the gains in its file, '%s' would collapse. Those of its legs are passed over.", asset.name)
        stated[from_file] = stated_damping[from_file] = 0
    is_found = (stated == 0) & ~is_given & has_motor & ~is_wheel
    stiffness = np.where(is_found, found, stated)
    if (is_found & in_legs).any():
        stiffness = trial.stiffened(stiffness, is_found & in_legs)

    # A servo's damping is often written as its joint's.
    is_servo = ~is_found & ((stated_damping > 0) | ~is_given & np.array([dof.damping > 0 for dof in asset.dofs]))
    damping = np.where(is_given, found * has_motor, stiffness) * 0.02 * math.sqrt(anatomy.size)
    damping = np.where(is_servo & ~is_wheel, stated_damping, damping)
    if anatomy.wheels:
        rolling = anatomy.mass * anatomy.wheel_radius**2 / len(anatomy.wheels) / (WHEEL_TIME * math.sqrt(anatomy.size))
        damping[is_wheel] = np.where(stated_damping > 0, stated_damping, rolling)[is_wheel]
    return Gains(stiffness, damping, motor_sizes, (stated > 0) & ~is_given & (stated < holding / 2))


@dataclass(frozen=True)
class _Trial:
    anatomy: Anatomy
    statics: Statics
    height: float
    is_locked: NDArray[np.bool_]  # for each dof; only the legs are tried

    def holds(self, stiffness: Array, most_sinking: float = MOST_SINKING, must_balance: bool = False) -> bool:
        stiffness = np.where(self.is_locked, 100 * self.anatomy.weight_torque, stiffness)
        sag = self.statics.sag(stiffness, is_steadied=self.anatomy.is_biped)
        balances = not must_balance or self.statics.sag(stiffness / BALANCE_MARGIN).is_stable
        return sag.is_stable and sag.sinking < most_sinking * self.height and balances

    def stiffened(self, stiffness: Array, raised: Array) -> Array:
        """The softest gains that hold the pose. Only those of the mask `raised` change."""
        anatomy, name = self.anatomy, self.anatomy.asset.name
        tries = [(stiffness, False)]
        if anatomy.is_biped and anatomy.mass < SERVO_MASS and not anatomy.wheels:
            tries.insert(0, (np.where(raised, np.maximum(stiffness, 0.5 * anatomy.weight_torque), stiffness), True))
        for start, must_balance in tries:
            for factor in FACTORS:
                if self.holds(gains := np.where(raised, factor * start, start), must_balance=must_balance):
                    self._report(gains, is_steadied=anatomy.is_biped and not must_balance)
                    return gains
        logger.warning("No gains keep '%s' standing in its pose. Check task.default_pose with `vecrl inspect`.", name)
        return stiffness

    def _report(self, stiffness: Array, is_steadied: bool) -> None:
        asset = self.anatomy.asset
        sag = self.statics.sag(np.where(self.is_locked, 100 * self.anatomy.weight_torque, stiffness), is_steadied)
        balance = " Its policy must keep it balanced." * is_steadied
        message = "The gains that were found hold the pose of '%s': it sinks by about %.0f mm under its weight.%s"
        logger.info(message, asset.name, 1000 * sag.sinking, balance)
        for dof, torque in zip(asset.dofs, np.abs(stiffness * sag.deflections), strict=True):
            if dof.effort_limit and torque > dof.effort_limit:
                message = "Standing takes %.3g N m of '%s', whose limit in the file is %g. Check task.effort_limit."
                logger.warning(message, torque, dof.name, dof.effort_limit)
                break


def _leg_shares(anatomy: Anatomy, pose: Sequence[float]) -> Array:
    shares = np.ones(len(pose))
    if anatomy.is_biped:
        shares[biped.ankle_dofs(anatomy.asset, anatomy.legs)] = ANKLE_SHARE
    # A linkage can give a knee several times the usual lever, and the robot would then sag to its knees.
    for dof, lever in levers_of(anatomy.asset, anatomy.legs, pose).items():
        if lever > USUAL_LEVER * anatomy.length:
            shares[dof] = lever / (USUAL_LEVER * anatomy.length)
    return shares


def _contacts(anatomy: Anatomy, pose: Sequence[float]) -> list[tuple[int, Array]]:
    contacts = []
    for leg in anatomy.legs:
        if anatomy.is_biped and not leg.has_wheel:
            contacts += [(leg.bodies[-1], corner) for corner in biped.sole_corners(anatomy.asset, leg, pose)]
        else:
            contacts.append((leg.bodies[-1], trace(anatomy.asset, leg, np.array(pose))[0][-1] - (0, 0, leg.radius)))
    return contacts
