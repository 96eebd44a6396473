"""Installs vecrl into a new environment in one of the ways that users do, and trains and plays from another folder."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INSTALLED = "import importlib.metadata as m; print(*(f.as_posix() for f in m.files('vecrl')), sep='\\n')"


def run(folder: Path, *command: str | Path) -> str:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"TORCH_INDEX": ""}
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def install(way: str, source: Path, home: Path, pip: list[str | Path]) -> None:
    """`source` is a copy that holds what an image's build is given, which is all that a package needs."""
    for line in (ROOT / "docker/Dockerfile.dockerignore").read_text(encoding="utf-8").splitlines():
        if line.startswith("!"):
            (source / line[1:]).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / line[1:]).is_dir() else shutil.copy)(ROOT / line[1:], source / line[1:])
    if way.startswith("docker-"):
        run(source, "sh", "docker/install.sh", way.removeprefix("docker-"), home)
        return
    venv.create(home, with_pip=True)
    if way == "wheel":
        run(source, *pip, "wheel", "--no-deps", ".")
    else:
        author = ("-c", "user.name=vecrl", "-c", "user.email=", "-c", "commit.gpgsign=false")
        for words in (["init"], ["add", "."], [*author, "commit", "-m", "A copy"]):
            run(source, "git", *words)
    package = next(source.glob("*.whl")) if way == "wheel" else f"git+{source.as_uri()}"
    run(source, *pip, "install", "-c", ROOT / "constraints.txt", package)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=["wheel", "git", "docker-cpu", "docker-12.6", "docker-13"])
    way = parser.parse_args().way
    with tempfile.TemporaryDirectory() as name:
        source, home, elsewhere = (Path(name, part) for part in ("source", "venv", "elsewhere"))
        scripts = home / ("Scripts" if sys.platform == "win32" else "bin")
        install(way, source, home, [scripts / "python", "-m", "pip"])
        source.rename(source.with_name("gone"))
        elsewhere.mkdir()
        files = run(elsewhere, scripts / "python", "-c", INSTALLED).splitlines()
        tops = {file.partition("/")[0] for file in files if ".dist-info/" not in file}
        assert tops == {"..", "vecrl"}, tops  # the command is above site-packages
        assert "vecrl/py.typed" in files
        assert any(file.endswith("/licenses/LICENSE") for file in files)
        run(elsewhere, scripts / "vecrl", "train", "--task", "Cartpole")
        result = json.loads(run(elsewhere, scripts / "vecrl", "play", "runs", "--json", "--num_envs", "64"))
        assert result["mean_return"] >= 490, result
        print(f"{way}: Cartpole trains and plays, with a mean return of {result['mean_return']:.1f}")


if __name__ == "__main__":
    main()
