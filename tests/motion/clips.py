import numpy as np
from scipy.spatial.transform import Rotation

import vecrl
from tests.helpers import ROOT
from vecrl.assets.geometry import depth_below_base

BIPED = ROOT / "tasks/assets/biped.urdf"
ASSET = vecrl.load_asset(BIPED)
JOINTS = [dof.name for dof in ASSET.dofs]
HEADER = ["x", "y", "z", "qx", "qy", "qz", "qw", *JOINTS]


def swaying(seconds=1.0, fps=30, heading=0.4):
    """The built-in biped bends, turns and moves forwards. No two joints do the same."""
    times = np.arange(round(seconds * fps) + 1)[:, None] / fps
    leg = np.array([0, 0, -0.3, 0.6, -0.3, 0, 0])
    joints = np.tile(leg, 2) + 0.01 * np.arange(1, 15) * np.sin(3 * times + np.arange(14))
    quats = Rotation.from_euler("ZY", np.hstack([heading + 0.5 * times, 0.05 * np.sin(times)])).as_quat()
    heights = [[depth_below_base(ASSET, pose)] for pose in joints]
    return np.hstack([0.2 * times, 0 * times, heights, quats, joints]).round(6)


def as_text(table, header=(), delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in [header] * bool(len(header)) + table.tolist())


def saved(path, table=None, header=()):
    path.parent.mkdir(exist_ok=True)
    path.write_text(as_text(swaying() if table is None else table, header))
    return path
