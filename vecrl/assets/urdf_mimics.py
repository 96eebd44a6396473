"""URDF's mimic joints, as couplings."""

from collections.abc import Iterable

from vecrl.assets.description import Asset, Coupling, Transmission
from vecrl.assets.xml_file import Element
from vecrl.errors import suggest


def mimics_of(elements: Iterable[Element], asset: Asset) -> tuple[Coupling, ...]:
    """`elements` are the file's joints. One that mimics a fixed joint stays at its offset."""
    by_name = {element.text("name"): element for element in elements}
    kinds = {joint.name: joint.kind for joint in asset.joints}
    mimics = {name: by_name[name].optional("mimic") for name in kinds if by_name[name].all("mimic")}
    leaders = {name: mimic.text("joint") for name, mimic in mimics.items()}
    couplings = []
    for name, mimic in mimics.items():
        leader = leaders[name]
        if leader not in by_name:
            raise mimic.error(f"there is no joint '{leader}' to mimic. {suggest(leader, by_name)}")
        if "ball" in (kinds[name], kinds.get(leader)):
            raise mimic.error("a spherical joint can neither mimic nor be mimicked. Remove <mimic>.")
        if _leads_itself(name, leaders):
            raise mimic.error(f"'{name}' ends up mimicking itself. Remove the <mimic> of the joint that leads.")
        polynomial = (mimic.number("offset", 0.0), mimic.number("multiplier", 1.0), 0.0, 0.0, 0.0)
        followed = Transmission(((leader, 1.0),) if leader in kinds else ())
        couplings.append(Coupling(name, Transmission(((name, 1.0),)), followed, polynomial))
    return tuple(couplings)


def _leads_itself(name: str, leaders: dict[str, str]) -> bool:
    above = name
    return any((above := leaders.get(above, "")) == name for _ in leaders)
