"""Whether a GPU can be used, and the remedy if it cannot: a pure function of the facts that were found."""

from dataclasses import dataclass
from typing import NamedTuple

CUDA_12_DRIVER, CUDA_13_DRIVER = 525, 580  # the oldest for each
MAXWELL, TURING, BLACKWELL = (5, 2), (7, 5), (10, 0)
TORCH = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/{}"
CUDA_12_COMMANDS = f"{TORCH.format('cu126')}\n  pip install warp-lang==1.17.0"
CUDA_13_COMMANDS = f'{TORCH.format("cu130")}\n  pip install --upgrade "warp-lang<1.21"'
CLOSING = (
    "Or use the CPU, with --sim_device cpu. The system's CUDA toolkit and CUDA_HOME play no part: "
    "torch and Warp bring their own."
)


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


class Obstacle(NamedTuple):
    found: str
    remedy: str


def diagnose(facts: Facts, index: int = 0, for_physics: bool = True) -> Obstacle | None:
    """Of card `index`. Without `for_physics`, only torch has to work."""
    count, no_cuda = len(facts.cards), f"torch {facts.torch} is built without CUDA"
    if not count or facts.driver is None:
        found = "no NVIDIA GPU with a driver was found" + f", and {no_cuda}" * (facts.torch_cuda is None)
        check = f"It needs an NVIDIA card and driver {CUDA_12_DRIVER} or later; nvidia-smi must list the card."
        install = f" Then run:\n  {TORCH.format('cu130')}" * (facts.torch_cuda is None)
        return Obstacle(found, f"{check} In a container, pass --gpus all.{install}\n{CLOSING}")
    if index >= count:
        return Obstacle(f"there are {count} GPUs", f"Choose cuda:0 to cuda:{count - 1}.\n{CLOSING}")

    card, driver = facts.cards[index], int(facts.driver.split(".")[0])
    setup = "{} (compute capability {}.{}) on driver {}".format(card.name, *card.capability, facts.driver)
    if card.capability < MAXWELL:
        return Obstacle(f"found {setup}, and the least that works is capability 5.2", f"Use a newer card.\n{CLOSING}")
    # torch's cu126 build has no code for the newest cards, so their way is a newer driver.
    needs_12 = card.capability < TURING or (driver < CUDA_13_DRIVER and card.capability < BLACKWELL)
    newest = 13 if driver >= CUDA_13_DRIVER and card.capability >= TURING else 12
    faults = [f"the driver is older than {CUDA_12_DRIVER}"] * (driver < CUDA_12_DRIVER)
    builds = [("torch", facts.torch, facts.torch_cuda, facts.torch_cards)]
    builds += [("Warp", facts.warp, facts.warp_cuda, facts.warp_cards)] * for_physics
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
    series = f"{least} or later" + ", up to the 580 series," * (card.capability < TURING)
    first = f"Install NVIDIA driver {series} and then run" if driver < least else "Run"
    commands = CUDA_12_COMMANDS if needs_12 else CUDA_13_COMMANDS
    return Obstacle(f"found {setup}, but {', and '.join(faults)}", f"{first}:\n  {commands}\n{CLOSING}")
