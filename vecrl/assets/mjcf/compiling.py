"""Has MuJoCo compile a file, and names what the file leaves unnamed."""

import logging
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import mujoco

from vecrl.errors import VecrlError

logger = logging.getLogger(__name__)


def compile_file(path: Path) -> tuple[Any, Any]:
    """Returns the spec, and the model that it compiles to."""
    try:
        spec = _parse(path)
        try:
            model = spec.compile()
        except ValueError as error:
            _drop_visual_files(spec)
            model = spec.compile()
            logger.warning("%s: leaving out its visual files, which changes no motion. %s", path, _one_line(error))
        model.names.decode()
    except UnicodeError:
        raise VecrlError(f"{path} has names that are not UTF-8. Save it as UTF-8.") from None
    except (ValueError, mujoco.FatalError) as error:
        needed = " A mesh must exist if it collides, or gives a body its mass." * ("opening file" in str(error))
        raise VecrlError(f"{path}: MuJoCo cannot compile it. {_one_line(error)}{needed}") from None
    return spec, model


def name_of(model: Any, kind: str, index: int) -> str:
    """`kind` is an element's tag, such as "body". An unnamed one is called "body3"."""
    name: str = getattr(model, kind)(int(index)).name
    if not name:
        name = f"{kind}{index}"
        while mujoco.mj_name2id(model, mujoco.mju_str2Type(kind), name) >= 0:
            name += "_"
    return name


def read_named_spec(path: Path) -> Any:
    """A spec in which bodies and joints have the names that vecrl gives them."""
    spec, model = compile_file(path)
    names = [
        (item, name_of(model, kind, item.id))
        for kind, items in (("body", spec.bodies), ("joint", spec.joints))
        for item in items
        if item.id >= 0
    ]
    for item, name in names:
        item.name = name
    return spec


def _parse(path: Path) -> Any:
    if path.suffix == ".xml":
        return mujoco.MjSpec.from_file(str(path))
    # MuJoCo chooses a reader by the suffix, but includes a file with any.
    spec = mujoco.MjSpec.from_string(f"<mujoco><include file={quoteattr(str(path.absolute()))}/></mujoco>")
    spec.modelfiledir = str(path.absolute().parent)
    return spec


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).removeprefix("Error: ").rstrip(".") + "."


def _drop_visual_files(spec: Any) -> None:
    """Removes textures, skins, and the meshes that neither collide nor give a body its mass."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    compiler, source = spec.compiler, mujoco.mjtInertiaFromGeom
    lowest_group, highest_group = compiler.inertiagrouprange

    def only_seen(geom: Any) -> bool:
        has_mass = geom.mass > 0 or (geom.mass != 0 and geom.density > 0)  # a mass that is not given is NaN
        body_uses_it = compiler.inertiafromgeom == source.mjINERTIAFROMGEOM_TRUE or (
            compiler.inertiafromgeom == source.mjINERTIAFROMGEOM_AUTO and not geom.parent.explicitinertial
        )
        weighs = has_mass and body_uses_it and lowest_group <= geom.group <= highest_group and _moves(geom.parent)
        return not (weighs or geom.contype or geom.conaffinity or geom.name in paired)

    for mesh in list(spec.meshes):
        users = [geom for geom in spec.geoms if geom.meshname == (mesh.name or Path(mesh.file).stem)]
        if mesh.file and all(map(only_seen, users)):
            for geom in users:  # sensors may name it, so it stays as a speck
                geom.type, geom.meshname, geom.size, geom.mass = mujoco.mjtGeom.mjGEOM_SPHERE, "", [1e-3] * 3, 0
            spec.delete(mesh)
    for texture in spec.textures:
        texture.file, texture.cubefiles = "", [""] * 6
        texture.builtin, texture.width, texture.height = mujoco.mjtBuiltin.mjBUILTIN_FLAT, 1, 6
    for skin in list(spec.skins):
        spec.delete(skin)


def _moves(body: Any) -> bool:
    return body.name != "world" and (bool(body.joints) or _moves(body.parent))
