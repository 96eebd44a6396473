"""Whether a GPU can be used, and the remedy if it cannot: a pure function of the facts that were found."""

from dataclasses import dataclass
from typing import NamedTuple

CUDA_12_DRIVER, CUDA_13_DRIVER = 525, 580  # the oldest for each
MAXWELL, TURING, BLACKWELL = (5, 2), (7, 5), (10, 0)
TORCH = "python -m pip install --upgrade pip\n  pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/{}"
CUDA_12_COMMANDS = f"{TORCH.format('cu126')}\n  pip install warp-lang==1.17.0"
CUDA_13_COMMANDS = f'{TORCH.format("cu130")}\n  pip install --upgrade "warp-lang<1.21"'
CLOSING = (
    "Or use the CPU, with --sim_device cpu. The system's CUDA toolkit and CUDA_HOME play no part: "
    "torch and Warp bring their own."
)


NO_DEVICE = 100
DRIVER_ERRORS = {
    802: "Start the nvidia-fabricmanager service.",
    803: "Its kernel module and its library differ, as after an update. Reboot.",
    804: "Its kernel module and its library differ, as after an update. Reboot.",
    999: "After a suspend, reload the nvidia_uvm module, or reboot.",
}


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]


@dataclass(frozen=True)
class Facts:
    driver: str | None  # such as "535.183.01"
    cards: tuple[Card, ...]
    torch: str
    torch_cuda: int | None  # the major version of CUDA that it is built with
    torch_architectures: tuple[tuple[int, int], ...]  # the capabilities that it has code for, if it says
    warp: str
    warp_cuda: int | None
    torch_cards: int  # how many each library can open
    warp_cards: int
    driver_error: int = 0  # what cuInit returned
    visible_devices: str | None = None  # CUDA_VISIBLE_DEVICES
    platform: str = "linux"


class Obstacle(NamedTuple):
    found: str
    remedy: str


def diagnose(facts: Facts, index: int = 0, for_physics: bool = True) -> Obstacle | None:
    """Of card `index`. Without `for_physics`, only torch has to work."""
    count = len(facts.cards)
    if not count or facts.driver is None:
        found, remedy = _why_no_card(facts)
        if facts.torch_cuda is None:
            found += f", and torch {facts.torch} is built without CUDA"
        return Obstacle(found, f"{remedy}\n{CLOSING}")
    if index >= count:
        return Obstacle(f"there are {count} GPUs", f"Choose cuda:0 to cuda:{count - 1}.\n{CLOSING}")

    card, driver = facts.cards[index], int(facts.driver.split(".")[0])
    setup = "{} (compute capability {}.{}) on driver {}".format(card.name, *card.capability, facts.driver)
    if card.capability < MAXWELL:
        return Obstacle(f"found {setup}, and the least that works is capability 5.2", f"Use a newer card.\n{CLOSING}")
    # torch's cu126 build has no code for the newest cards, so their way is a newer driver.
    needs_12 = card.capability < TURING or (driver < CUDA_13_DRIVER and card.capability < BLACKWELL)
    newest = 13 if driver >= CUDA_13_DRIVER and card.capability >= TURING else 12
    faults = [f"the driver is older than {CUDA_12_DRIVER}"] if driver < CUDA_12_DRIVER else []
    builds = [("torch", facts.torch, facts.torch_cuda, facts.torch_cards)]
    if for_physics:
        builds.append(("Warp", facts.warp, facts.warp_cuda, facts.warp_cards))
    for name, version, cuda, _ in builds:
        if cuda is None:
            faults.append(f"{name} {version} is built without CUDA")
        elif cuda > newest:
            faults.append(
                f"{name} {version} is built for CUDA {cuda}, which needs driver 580 and a Turing or newer card"
            )
    fits = any(
        major == card.capability[0] and minor <= card.capability[1] for major, minor in facts.torch_architectures
    )
    if facts.torch_architectures and not fits and not faults:
        faults.append(f"torch {facts.torch} has no code for this card")
    if not faults:
        faults = [f"{name} {version} cannot open it" for name, version, _, cards in builds if cards <= index]
    if not faults:
        return None

    least = CUDA_12_DRIVER if needs_12 else CUDA_13_DRIVER
    series = f"{least} or later, up to the 580 series," if card.capability < TURING else f"{least} or later"
    first = f"Install NVIDIA driver {series} and then run" if driver < least else "Run"
    commands = CUDA_12_COMMANDS if needs_12 else CUDA_13_COMMANDS
    return Obstacle(f"found {setup}, but {', and '.join(faults)}", f"{first}:\n  {commands}\n{CLOSING}")


def _why_no_card(facts: Facts) -> Obstacle:
    if facts.platform == "darwin":
        return Obstacle("macOS has no CUDA", "A GPU needs Linux or Windows.")
    if facts.driver_error == NO_DEVICE and facts.visible_devices is not None:
        return Obstacle(f"CUDA_VISIBLE_DEVICES is '{facts.visible_devices}', which shows no card", "Unset it.")
    if facts.driver_error not in (0, NO_DEVICE):
        remedy = DRIVER_ERRORS.get(facts.driver_error, "Reboot, or install the driver again.")
        return Obstacle(f"NVIDIA's driver fails to start, with error {facts.driver_error}", remedy)
    remedy = f"It needs an NVIDIA card that nvidia-smi lists, and driver {CUDA_12_DRIVER} or later. In a container, "
    remedy += "pass --gpus all. Then `vecrl doctor` gives the pip install commands for that driver."
    return Obstacle("no NVIDIA GPU with a driver was found", remedy)
