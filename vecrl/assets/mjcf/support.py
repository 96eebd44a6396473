"""Everything in a compiled model that changes the motion and that vecrl lacks: refused, or given a stand-in."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco import mjtDisableBit, mjtEnableBit, mjtGeom, mjtIntegrator, mjtJoint

from vecrl.assets.mjcf.compiling import name_of
from vecrl.errors import VecrlError, abridged

logger = logging.getLogger(__name__)

# The flags that the reader follows, and those that change no motion.
KNOWN_DISABLED = """CONSTRAINT EQUALITY FRICTIONLOSS LIMIT CONTACT SPRING DAMPER GRAVITY CLAMPCTRL WARMSTART
    FILTERPARENT REFSAFE SENSOR MIDPHASE EULERDAMP AUTORESET NATIVECCD ISLAND MULTICCD"""
KNOWN_ENABLED = "ENERGY FWDINV INVDISCRETE SLEEP PRIMALNOSLIP"


def disabled(model: Any, *flags: str) -> bool:
    return any(model.opt.disableflags & getattr(mjtDisableBit, f"mjDSBL_{flag}") for flag in flags)


def colliding_geoms(model: Any) -> Any:
    """A mask. The other geoms are only seen."""
    paired = np.isin(np.arange(model.ngeom), np.r_[model.pair_geom1, model.pair_geom2])
    return (paired | (model.geom_contype | model.geom_conaffinity != 0)) & (
        not disabled(model, "CONTACT", "CONSTRAINT")
    )


def refuse_unsupported(model: Any, path: Path) -> None:
    found = [*_unsupported_options(model), *_named(model, _unsupported_elements(model))]
    if found:
        raise VecrlError(f"{path} uses what vecrl does not simulate: {'; '.join(found)}. Change or remove that.")


def report_stand_ins(model: Any, path: Path, with_options: bool) -> None:
    colliding = colliding_geoms(model)
    no_spin = "sliding friction alone for torsional and rolling friction"
    elements = [
        (no_spin, "geom", colliding & (model.geom_condim > 3)),
        (no_spin, "pair", model.pair_dim > 3),
        ("a convex hull for an ellipsoid", "geom", colliding & (model.geom_type == mjtGeom.mjGEOM_ELLIPSOID)),
        (
            "dry friction about the world's axes for that about the body's",
            "joint",
            (model.jnt_type == mjtJoint.mjJNT_FREE) & (model.dof_frictionloss[model.jnt_dofadr] > 0),
        ),
    ]
    found = [*(_option_stand_ins(model) if with_options else ()), *_named(model, elements)]
    if found:
        logger.warning("%s: using %s.", path, "; ".join(found))


def _named(model: Any, checks: list[tuple[str, str, Any]]) -> Iterator[str]:
    """Each check is a feature, a tag, and a row for each such element that is not all zero if it has the feature."""
    for feature, kind, values in checks:
        if len(indices := np.unique(np.nonzero(values)[0])):
            yield f"{feature} ({kind} {abridged(repr(name_of(model, kind, index)) for index in indices)})"


def _unsupported_options(model: Any) -> Iterator[str]:
    option = model.opt
    if option.density or option.viscosity:
        yield "fluid forces (option density and viscosity)"
    if option.solmix != mujoco.mjtSolMix.mjSOLMIX_AVERAGE:
        yield 'option solmix other than "average"'
    if option.disableactuator:
        yield "option actuatorgroupdisable"
    if model.nflex:
        yield "flex bodies"
    for bits, flags, known in (
        (option.disableflags, mjtDisableBit, KNOWN_DISABLED),
        (option.enableflags, mjtEnableBit, KNOWN_ENABLED),
    ):
        for name, flag in flags.__members__.items():
            word = name.partition("_")[2]
            if word and bits & flag and word not in known.split():
                yield f"the flag {word.lower()}"


def _unsupported_elements(model: Any) -> list[tuple[str, str, Any]]:
    colliding, free = colliding_geoms(model), model.jnt_type == mjtJoint.mjJNT_FREE
    ground = colliding & np.isin(model.geom_type, [mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_HFIELD])
    movable = (model.body_weldid != 0) | (model.body_mocapid[model.body_rootid] >= 0)
    height_fields = colliding & (model.geom_type == mjtGeom.mjGEOM_HFIELD)
    tendon_forces = ("limited", "stiffness", "stiffnesspoly", "damping", "dampingpoly", "frictionloss", "armature")
    pairs = [{first, second} for first, second in zip(model.pair_geom1, model.pair_geom2, strict=True)]
    joint_drives = [mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT]
    return [
        ("equality constraints", "equality", model.eq_active0 & (not disabled(model, "EQUALITY", "CONSTRAINT"))),
        *((f"a tendon's {name}", "tendon", getattr(model, f"tendon_{name}")) for name in tendon_forces),
        ("plugins", "body", model.body_plugin >= 0),
        ("signed distance fields", "geom", colliding & (model.geom_type == mjtGeom.mjGEOM_SDF)),
        ("a plane or height field that moves", "geom", ground & movable[model.geom_bodyid]),
        ("more than one height field", "geom", height_fields & (height_fields.sum() > 1)),
        ("adhesion", "geom", colliding * model.geom_adhesion),
        ("surfacevel", "geom", colliding[:, None] * model.geom_surfacevel),
        ("adhesion", "pair", model.pair_adhesion),
        ("solreffriction", "pair", model.pair_solreffriction),
        (
            "friction whose first two numbers differ",
            "pair",
            (model.pair_dim > 1) * np.diff(model.pair_friction[:, :2]).sum(1),
        ),
        ("a second pair of the same geoms", "pair", [geoms in pairs[:index] for index, geoms in enumerate(pairs)]),
        ("a spring on a free joint", "joint", free * model.jnt_stiffness),
        ("polynomial stiffness", "joint", model.jnt_stiffnesspoly),
        ("polynomial damping", "joint", model.dof_dampingpoly[model.jnt_dofadr]),
        ("springyield", "joint", model.jnt_springyield),
        ("actuatorgravcomp under a force limit", "joint", model.jnt_actgravcomp & model.jnt_actfrclimited),
        ("an uneven actuatorfrcrange", "joint", model.jnt_actfrclimited * model.jnt_actfrcrange.sum(1)),
        (
            "gravcomp that differs between bodies with no joint between them",
            "body",
            (model.body_weldid != 0)
            & (model.body_mass * (model.body_gravcomp - model.body_gravcomp[model.body_weldid]) != 0),
        ),
        ("a transmission that is not a joint", "actuator", ~np.isin(model.actuator_trntype, joint_drives)),
        ("activation dynamics", "actuator", model.actuator_dyntype != mujoco.mjtDyn.mjDYN_NONE),
        ("a gain that is not fixed", "actuator", model.actuator_gaintype != mujoco.mjtGain.mjGAIN_FIXED),
        ("a bias that is not affine", "actuator", model.actuator_biastype > int(mujoco.mjtBias.mjBIAS_AFFINE)),
        ("plugins", "actuator", model.actuator_plugin >= 0),
        ("a delay", "actuator", model.actuator_delay),
        ("polynomial damping", "actuator", model.actuator_dampingpoly),
    ]


def _option_stand_ins(model: Any) -> Iterator[str]:
    option = model.opt
    integrators = {
        mjtIntegrator.mjINT_RK4: "the Euler integrator for RK4",
        mjtIntegrator.mjINT_IMPLICIT: "the implicitfast integrator for implicit",
        mjtIntegrator.mjINT_DISCRETE: "the Euler integrator, with damping inside the solve, for discrete",
    }
    if mjtIntegrator(option.integrator) in integrators:
        yield integrators[mjtIntegrator(option.integrator)]
    if option.integrator == mjtIntegrator.mjINT_IMPLICITFAST and _has_lone_free_body(model):
        yield "explicit gyroscopic forces on single free bodies, for implicitfast's implicit ones"
    if option.solver != mujoco.mjtSolver.mjSOL_NEWTON:
        yield f"Newton's method for {mujoco.mjtSolver(option.solver).name.removeprefix('mjSOL_')}"
    if option.iterations < 20 or option.ls_iterations < 10:
        yield f"a converged solve for iterations={option.iterations}, ls_iterations={option.ls_iterations}"
    if option.noslip_iterations:
        yield "soft friction for noslip"
    if option.enableflags & mjtEnableBit.mjENBL_SLEEP:
        yield "bodies that stay awake for sleep"


def _has_lone_free_body(model: Any) -> bool:
    roots = model.jnt_bodyid[model.jnt_type == mjtJoint.mjJNT_FREE]
    return bool((model.tree_dofnum[model.body_treeid[roots]] == 6).any())
