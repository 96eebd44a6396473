"""The `bench` command."""

import argparse
import json
import platform
from pathlib import Path

import torch
import warp as wp

import vecrl
from vecrl.api.hosting import Wishes, hosted
from vecrl.assets.loading import is_mjcf
from vecrl.bench.figures import Figure, Request, figures_of, optional
from vecrl.cli.arguments import BENCH_PARTS
from vecrl.compute.pool import usable_cores
from vecrl.errors import VecrlError, suggest
from vecrl.learn.backprop import cpu_features
from vecrl.support.files import missing_file

DEFAULT_PARTS = ("physics", "learner")


def run(arguments: argparse.Namespace) -> int:
    parts = list(dict.fromkeys(BENCH_PARTS if "all" in arguments.parts else arguments.parts or DEFAULT_PARTS))
    _check(arguments, parts)
    with hosted(Wishes(arguments.sim_device, None, arguments.num_threads), print) as hardware:
        _measure(arguments, parts, hardware.sim_device)
    return 0


def _measure(arguments: argparse.Namespace, parts: list[str], device: torch.device) -> None:
    threads = arguments.num_threads or usable_cores()
    request = Request(device, threads, arguments.repeats, arguments.robot, arguments.num_envs or ())
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    title = (
        f"{hardware}, {threads} threads, vecrl {vecrl.__version__}, torch {torch.__version__}, Warp {wp.__version__}"
    )
    title += f", {arguments.robot.name}" if arguments.robot else ""
    print(f"{title}\nMedians of {request.repeats}, with the least and the most.")
    results: dict[str, list[Figure]] = {}
    try:
        for part in parts:
            print(f"\n{part}", flush=True)
            for figure in figures_of(part, request):
                results.setdefault(part, []).append(figure)
                print(f"  {figure}", flush=True)
    finally:  # a part that fails loses no other's figures
        if arguments.output and results:
            _save(results, title, arguments.output)


def _check(arguments: argparse.Namespace, parts: list[str]) -> None:
    for part in arguments.parts:
        if part not in (*BENCH_PARTS, "all"):
            raise VecrlError(f"There is no benchmark '{part}'. {suggest(part, [*BENCH_PARTS, 'all'])}")
    if (robot := arguments.robot) is not None:
        if not robot.is_file():
            raise missing_file(robot)
        if set(parts) <= {"learner", "sac", "rays"}:
            raise VecrlError(f"The {parts[0]} benchmark has no robot to choose. Leave --robot out.")
        if is_mjcf(robot):
            if part := next((part for part in ("scaling", "contact_costs") if part in parts), ""):
                raise VecrlError(f"The {part} benchmark takes a URDF. Give --robot one, or leave {part} out.")
            vecrl.Scene.from_mjcf(robot)  # it says what is wrong with the file, or that MuJoCo is missing
    if arguments.output:
        try:
            arguments.output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise VecrlError(f"Cannot create {arguments.output}: {error.strerror}. Choose another --output.") from None


def _processor() -> str:
    name = cpu_features().get("cpu_name") or platform.machine()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


def _save(results: dict[str, list[Figure]], title: str, folder: Path) -> None:
    figures = {part: [figure.as_dict() for figure in figures] for part, figures in results.items()}
    (folder / "bench.json").write_text(json.dumps({"setting": title, "parts": figures}, indent=1), encoding="utf-8")
    print(f"\nSaved {folder / 'bench.json'}")
    for plot in optional("vecrl.bench.plot", "There is no plot without matplotlib", "matplotlib"):
        plot.save_plot(results, title, folder / "bench.png")
        print(f"Saved {folder / 'bench.png'}")
