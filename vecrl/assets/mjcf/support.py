"""Everything in a compiled model that changes the motion and that vecrl lacks: refused, or given a stand-in."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco import mjtDisableBit, mjtEnableBit, mjtGeom, mjtIntegrator, mjtJoint, mjtTrn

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


def active_equalities(model: Any) -> Any:
    """A mask."""
    return model.eq_active0.astype(bool) & (not disabled(model, "EQUALITY", "CONSTRAINT"))


def refuse_unsupported(model: Any, path: Path) -> None:
    found = [*_unsupported_options(model), *_named(model, _unsupported_elements(model))]
    if found:
        raise VecrlError(f"{path} uses what vecrl does not simulate: {'; '.join(found)}. Change or remove that.")


def report_stand_ins(model: Any, path: Path, with_options: bool) -> None:
    elements = [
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
    pairs = [{first, second} for first, second in zip(model.pair_geom1, model.pair_geom2, strict=True)]
    in_fluid = bool(model.opt.density or model.opt.viscosity)
    return [
        *_unsupported_tendons(model),
        ('fluidshape="ellipsoid"', "geom", in_fluid * model.geom_fluid[:, 0]),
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
        (
            "friction whose last two numbers differ",
            "pair",
            (model.pair_dim > 4) * np.diff(model.pair_friction[:, 3:]).sum(1),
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
        *_other_kinds(model.eq_type, mujoco.mjtEq, "CONNECT WELD JOINT TENDON", "a {} equality", "equality"),
        *_unsupported_actuators(model),
    ]


def _unsupported_tendons(model: Any) -> list[tuple[str, str, Any]]:
    """The path of a tendon that only serves to be seen or sensed does not matter."""
    on_tendon = model.actuator_trntype == mjtTrn.mjTRN_TENDON
    coupled = active_equalities(model) & (model.eq_type == mujoco.mjtEq.mjEQ_TENDON)
    used = np.r_[model.actuator_trnid[on_tendon, 0], model.eq_obj1id[coupled], model.eq_obj2id[coupled]]
    acts = np.isin(np.arange(model.ntendon), used)
    for name in ("limited", "stiffness", "damping", "frictionloss"):
        acts |= getattr(model, f"tendon_{name}") != 0
    straight = [int(getattr(mujoco.mjtWrap, f"mjWRAP_{name}")) for name in ("JOINT", "SITE", "PULLEY")]
    paths = [slice(start, start + count) for start, count in zip(model.tendon_adr, model.tendon_num, strict=True)]
    wraps = np.array([not np.isin(model.wrap_type[path], straight).all() for path in paths], bool)
    drivers = np.bincount(model.actuator_trnid[on_tendon, 0], minlength=model.ntendon)
    lacking = ("stiffnesspoly", "dampingpoly", "armature", "springyield")
    return [
        *((f"a tendon's {name}", "tendon", getattr(model, f"tendon_{name}")) for name in lacking),
        ("a tendon that wraps around a geom", "tendon", acts & wraps),
        ("capstan friction", "tendon", model.tendon_capnum),
        ("an actuatorfrcrange that several actuators share", "tendon", model.tendon_actfrclimited & (drivers > 1)),
    ]


def _unsupported_actuators(model: Any) -> list[tuple[str, str, Any]]:
    kinds = [
        (model.actuator_trntype, mjtTrn, "JOINT JOINTINPARENT TENDON SITE", "a {} transmission"),
        (model.actuator_dyntype, mujoco.mjtDyn, "NONE INTEGRATOR FILTER FILTEREXACT", 'dyntype="{}"'),
        (model.actuator_gaintype, mujoco.mjtGain, "FIXED AFFINE", 'gaintype="{}"'),
        (model.actuator_biastype, mujoco.mjtBias, "NONE AFFINE", 'biastype="{}"'),
    ]
    on_site, on_tendon = (model.actuator_trntype == kind for kind in (mjtTrn.mjTRN_SITE, mjtTrn.mjTRN_TENDON))
    return [
        *(check for kind in kinds for check in _other_kinds(*kind, "actuator")),
        ("a refsite", "actuator", on_site & (model.actuator_trnid[:, 1] >= 0)),
        ("a tendon's armature", "actuator", on_tendon * model.actuator_armature),
        ("several inputs", "actuator", model.actuator_ctrlnum != 1),
        ("plugins", "actuator", model.actuator_plugin >= 0),
        ("a delay", "actuator", model.actuator_delay),
        ("polynomial damping", "actuator", model.actuator_dampingpoly),
    ]


def _other_kinds(values: Any, kinds: Any, known: str, feature: str, tag: str) -> list[tuple[str, str, Any]]:
    """A check for each member of one of MuJoCo's enums that is not among the `known` words."""
    words = {name.partition("_")[2]: int(kind) for name, kind in kinds.__members__.items()}
    others = {word: kind for word, kind in words.items() if word not in known.split()}
    return [(feature.format(word.lower()), tag, values == kind) for word, kind in others.items()]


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
