import numpy as np

from tests.helpers import collision, inertial, joint, link, write_urdf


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
