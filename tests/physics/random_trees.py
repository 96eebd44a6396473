import numpy as np

from tests.helpers import collision, inertial, joint, link, write_mjcf, write_urdf


def random_tree(folder, seed):
    """A URDF of up to 9 links with every kind of joint and shape, and rotated frames throughout."""
    random = np.random.default_rng(seed)

    def numbers(low, high, count=3):
        return " ".join(f"{value:.6f}" for value in random.uniform(low, high, count))

    def origin(reach):
        return f'<origin xyz="{numbers(-reach, reach)}" rpy="{numbers(-3, 3)}"/>'

    elements = []
    scale = 10 ** random.uniform(-1, 2)
    for index in range(random.integers(3, 10)):
        mass = scale * random.uniform(0.3, 3)
        squares = random.uniform(0.05, 0.2, 3) ** 2
        shape = random.choice(
            [
                f'<sphere radius="{numbers(0.03, 0.1, 1)}"/>',
                f'<box size="{numbers(0.05, 0.3)}"/>',
                f'<cylinder radius="{numbers(0.03, 0.1, 1)}" length="{numbers(0.05, 0.3, 1)}"/>',
                f'<capsule radius="{numbers(0.03, 0.1, 1)}" length="{numbers(0.05, 0.3, 1)}"/>',
            ]
        )
        body = inertial(mass, mass * (squares.sum() - squares), origin(0.1))
        elements.append(link(f"link{index}", body, collision(shape, origin(0.1))))
        if index:
            kind = random.choice(["revolute", "continuous", "prismatic"] + ["fixed"] * (index > 1))
            reach = 0.1 if kind == "prismatic" else 0.7
            limit = (
                "" if kind == "continuous" else f'<limit lower="{-reach}" upper="{reach}" effort="1e6" velocity="1"/>'
            )
            damping, friction = scale * random.uniform(0, 0.3, 2) * random.integers(0, 2, 2)
            inside = f'{origin(0.3)}<axis xyz="{numbers(-1, 1)}"/>{limit}'
            inside += f'<dynamics damping="{damping}" friction="{friction}"/>'
            elements.append(joint(f"link{random.integers(index)}", f"link{index}", kind, inside))
    return write_urdf(folder, *elements), scale


def random_mjcf_scene(folder, seed, kinds, ground='<geom type="plane" size="1 1 1"/>', assets=""):
    """Three small trees that fall on each other, with every kind of joint, surface and option."""
    random = np.random.default_rng(seed)

    def numbers(low, high, count=3):
        return " ".join(f"{value:.5f}" for value in random.uniform(low, high, count))

    def softness(suffix=""):
        solimp = f"{numbers(0.7, 0.9, 1)} {numbers(0.9, 0.97, 1)} {numbers(0.001, 0.02, 1)} {numbers(0.2, 0.8, 1)}"
        solref = f"{numbers(0.01, 0.04, 1)} {numbers(0.7, 1.2, 1)}"
        return f'solref{suffix}="{solref}" solimp{suffix}="{solimp} {random.integers(1, 4)}"'

    def geom():
        kind = random.choice(kinds)
        form = 'type="mesh" mesh="rock"' if kind == "mesh" else f'type="{kind}" size="{numbers(0.06, 0.12)}"'
        surface = f'friction="{numbers(0.2, 1.2, 1)}" condim="{random.choice([1, 3, 3])}" {softness()}'
        surface += f' priority="{random.choice([0, 0, 1])}" margin="{random.choice([0, 0.005])}"'
        return f'<geom {form} pos="{numbers(-0.04, 0.04)}" euler="{numbers(-90, 90)}" {surface}/>'

    def one_joint(kind):
        reach = 0.05 if kind == "slide" else 40
        place = "" if kind == "ball" else f'axis="{numbers(-1, 1)}" ref="{numbers(-reach / 2, reach / 2, 1)}"'
        limit = f'range="{0 if kind == "ball" else -reach} {reach}" margin="{random.choice([0, 0.01])}"'
        forces = f'damping="{numbers(0, 1, 1)}" stiffness="{numbers(0, 5, 1)}" armature="{numbers(0.005, 0.02, 1)}"'
        forces += f' frictionloss="{random.choice([0, 0.3])}" {softness("limit")} {softness("friction")}'
        return f'<joint type="{kind}" pos="{numbers(-0.05, 0.05)}" {place} {limit} {forces}/>'

    def limb(depth):
        choices = ["", "hinge", "ball", "slide", "hinge hinge", "slide hinge", "slide ball"]
        joints = "".join(map(one_joint, random.choice(choices).split()))
        inside = joints + geom() + (limb(depth - 1) if depth else "")
        return f'<body pos=".26 0 0" euler="{numbers(-35, 35)}">{inside}</body>'

    trees = [
        f'<body pos="0 0 {0.25 + 0.3 * i}"><freejoint/>{geom()}{limb(i) if i < 2 else ""}</body>' for i in range(3)
    ]
    cone, eulerdamp = ["pyramidal", "elliptic"][seed % 2], ["enable", "disable"][seed // 2 % 2]
    option = f'<option cone="{cone}" impratio="{random.choice([1, 5])}"><flag eulerdamp="{eulerdamp}"/></option>'
    rock = f'<asset><mesh name="rock" vertex="{numbers(-0.1, 0.1, 90)}"/>{assets}</asset>'
    return write_mjcf(folder, ground + "".join(trees), option + rock)
