"""Has MuJoCo compile a file, and names what the file leaves unnamed."""

import logging
from pathlib import Path
from typing import Any

import mujoco

from vecrl.errors import VecrlError, abridged

logger = logging.getLogger(__name__)


def compile_file(path: Path) -> Any:
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        try:
            return spec.compile()
        except ValueError:
            missing = _drop_missing_visuals(spec, path)
            model = spec.compile()
    except (ValueError, mujoco.FatalError) as error:
        raise VecrlError(f"{path}: MuJoCo cannot compile it. {' '.join(str(error).split())}") from None
    logger.warning("%s: visual files are missing, which changes no motion: %s.", path, abridged(missing))
    return model


def name_of(model: Any, kind: str, index: int) -> str:
    """`kind` is an element's tag, such as "body". An unnamed one is called "body3"."""
    return getattr(model, kind)(int(index)).name or f"{kind}{index}"


def _drop_missing_visuals(spec: Any, path: Path) -> list[str]:
    """Removes absent textures, and absent meshes that neither collide nor give a body its mass."""
    missing = []
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    mass_from_geoms = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE

    def only_seen(geom: Any) -> bool:
        has_no_mass = geom.mass == 0 or (geom.density == 0 and not geom.mass > 0)
        weightless = has_no_mass or (geom.parent.explicitinertial and not mass_from_geoms)
        return weightless and not (geom.contype or geom.conaffinity or geom.name in paired)

    for mesh in list(spec.meshes):
        users = [geom for geom in spec.geoms if geom.meshname == (mesh.name or Path(mesh.file).stem)]
        if mesh.file and not (path.parent / spec.meshdir / mesh.file).exists() and all(map(only_seen, users)):
            missing.append(mesh.file)
            for geom in users:  # sensors may name it, so it stays as a speck
                geom.type, geom.meshname, geom.size, geom.mass = mujoco.mjtGeom.mjGEOM_SPHERE, "", [1e-3] * 3, 0
            spec.delete(mesh)
    for texture in spec.textures:
        if texture.file and not (path.parent / spec.texturedir / texture.file).exists():
            missing.append(texture.file)
            texture.file, texture.builtin, texture.width, texture.height = "", mujoco.mjtBuiltin.mjBUILTIN_FLAT, 1, 6
    return missing
