"""How a robot file is to be read, beyond what it says itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vecrl.assets.description import Asset

Collision = Literal["hull", "parts"]
DEFAULT_DENSITY = 1000.0  # kg/m^3, as in Isaac Gym and MuJoCo


@dataclass(frozen=True)
class ReadOptions:
    density: float | None = None  # of shapes whose mass the file leaves open
    asset_root: Path | None = None  # the first folder in which meshes are looked for
    collision: Collision = "hull"
    is_free: bool = False  # even if a URDF fixes it to a link named "world"
    brings_drives: bool = False  # whether the task's own drives replace those that an MJCF file puts on single joints

    @property
    def label(self) -> str:
        """Tells two readings of one file apart, on any machine. It is empty for the defaults."""
        density = f"#density={self.density!r}" if self.density else ""
        root = f"#asset_root={self.asset_root.name}" if self.asset_root else ""
        return density + root + "#parts" * (self.collision == "parts")


def asset_root_of(asset: Asset, file: Path) -> Path | None:
    """The `asset_root` with which it was read from `file`."""
    return file.resolve().parent / asset.asset_root if asset.asset_root else None
