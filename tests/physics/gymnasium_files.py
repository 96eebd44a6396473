from pathlib import Path

import gymnasium


def gymnasium_model(name):
    return Path(gymnasium.__file__).parent / "envs/mujoco/assets" / f"{name}.xml"
