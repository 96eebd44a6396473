"""Has MuJoCo compile a file, and names what the file leaves unnamed."""

import contextlib
import logging
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import mujoco
from lxml import etree

from vecrl.assets.mjcf import repairs
from vecrl.assets.mjcf.source import Source
from vecrl.assets.mjcf.vocabulary import remove_unknown
from vecrl.assets.options import ReadOptions
from vecrl.errors import VecrlError, abridged

logger = logging.getLogger(__name__)


def compile_file(path: Path, options: ReadOptions = ReadOptions()) -> tuple[Any, Any]:  # noqa: B008 (it is frozen)
    """Returns the spec, and the model that it compiles to."""
    try:
        spec = _parse(Source(path), options.density)
        repairs.supply_obj_meshes(spec)
        model = _compile(spec, path, options)
        model.names.decode()
    except UnicodeError:
        raise VecrlError(f"{path} has names that are not UTF-8. Save it as UTF-8.") from None
    except (ValueError, mujoco.FatalError) as error:
        needed = " A mesh must exist if it collides, or gives a body its mass." * ("opening file" in str(error))
        raise VecrlError(f"{path}: MuJoCo cannot compile it. {_one_line(error)}{needed}") from None
    if options.density and not _takes_density(spec, model, options.density):
        logger.warning("%s: density=%g has no effect, since the file states every mass.", path, options.density)
    return spec, model


def _takes_density(spec: Any, model: Any, density: float) -> bool:
    denser = spec.copy()
    for geom in denser.geoms:
        geom.density *= 2 if geom.density == density else 1
    return bool((denser.compile().body_mass != model.body_mass).any())


def name_of(model: Any, kind: str, index: int) -> str:
    """`kind` is an element's tag, such as "body". An unnamed one is called "body3"."""
    name: str = getattr(model, kind)(int(index)).name
    if not name:
        name = f"{kind}{index}"
        while mujoco.mj_name2id(model, mujoco.mju_str2Type(kind), name) >= 0:
            name += "_"
    return name


def read_named_spec(path: Path) -> Any:
    """A spec in which bodies, joints and actuators have the names that vecrl gives them."""
    spec, model = compile_file(path)
    names = [
        (item, name_of(model, kind, item.id))
        for kind, items in (("body", spec.bodies), ("joint", spec.joints), ("actuator", spec.actuators))
        for item in items
        if item.id >= 0
    ]
    for item, name in names:
        item.name = name
    return spec


def _parse(source: Source, density: float | None) -> Any:
    """MuJoCo reads the file itself if it can, and else a mended copy."""
    path, refusal = source.path, None
    if removed := remove_unknown(source):  # even if MuJoCo takes the file, since it checks nothing inside a <frame>
        logger.warning("%s: leaving out what MuJoCo does not read: %s.", path, abridged(removed, 50))
    try:
        if not density:
            return _parse_as_it_is(path)
    except ValueError as error:
        refusal = error
    if density:  # the file's own defaults come later, and win
        source.root.insert(0, etree.fromstring(f'<default><geom density="{density!r}"/></default>'))
    try:
        spec = mujoco.MjSpec.from_string(source.as_text())
    except ValueError as error:
        # Only the first complaint has the file's own line numbers.
        is_same = refusal and str(error).partition("\n")[0] in str(refusal)
        raise refusal if refusal and is_same else ValueError(re.sub(r", line \d+", "", str(error))) from None
    spec.modelfiledir = str(path.absolute().parent)
    return spec


def _parse_as_it_is(path: Path) -> Any:
    if path.suffix == ".xml":
        return mujoco.MjSpec.from_file(str(path))
    # MuJoCo chooses a reader by the suffix, but includes a file with any.
    spec = mujoco.MjSpec.from_string(f"<mujoco><include file={quoteattr(str(path.absolute()))}/></mujoco>")
    spec.modelfiledir = str(path.absolute().parent)
    return spec


def _compile(spec: Any, path: Path, options: ReadOptions) -> Any:
    with contextlib.suppress(ValueError):
        return spec.compile()
    for line in (
        *repairs.define_missing_materials(spec),
        *repairs.drop_parts_of_an_absent_robot(spec),
        *repairs.supply_meshes(spec, path, options.asset_root),
    ):
        logger.warning("%s: %s.", path, line)
    try:
        return spec.compile()
    except ValueError as error:
        repairs.drop_visual_files(spec)
        model = spec.compile()
        logger.warning("%s: leaving out its visual files, which changes no motion. %s", path, _one_line(error))
        return model


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).removeprefix("Error: ").rstrip(".") + "."
