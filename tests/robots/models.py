"""MJCF robots of the kinds that the legged tasks take. No name says what a part is, beyond what tests look up."""

import math

from tests.helpers import write_mjcf


def keyframe(name, angles):
    return f'<key name="{name}" qpos="0 0 0.3 1 0 0 0 {" ".join(map(str, angles))}"/>'


def _robot(folder, trunk, limbs, rest, beside=""):
    bodies = f'{beside}<body name="trunk" pos="0 0 1"><freejoint/>{trunk}{"".join(limbs)}</body>'
    return write_mjcf(folder, bodies, f'<compiler angle="radian"/>{rest}')


def _wheel(name, drop, radius):
    tyre = f'<geom type="cylinder" size="{radius} 0.02" pos="0 0.03 0" zaxis="0 1 0" mass="0.4"/>'
    return f'<body name="{name}" pos="0 0 {-drop}"><joint name="{name}" axis="0 1 0"/>{tyre}</body>'


def mammal(folder, pairs=2, *, wheels=False, on_top="", rest="", beside=""):
    """Legs of 0.4 m under the trunk, in order from the front left."""
    legs, rod = [], '<geom type="capsule" size="0.015" fromto="0 0 0 0 0 -0.15" mass="{}"/>'
    for n in range(2 * pairs):
        x, y = 0.36 * ((pairs - 1) / 2 - n // 2), 0.14 * (-1) ** n
        foot = f'<body name="foot{n}" pos="0 0 -0.2"><geom size="0.02" mass="0.05"/></body>'
        legs.append(f"""
            <body name="a{n}" pos="{x} {y} 0"><joint name="roll{n}" axis="1 0 0" range="-1 1"/>
              <geom size="0.03" mass="0.6"/>
              <body name="b{n}"><joint name="hip{n}" axis="0 1 0" range="-2 3"/>{rod.format(0.9)}
                <body name="c{n}" pos="0 0 -0.2"><joint name="knee{n}" axis="0 1 0" range="-2.8 -0.5"/>{rod.format(0.2)}
                  {_wheel(f"wheel{n}", 0.2, 0.08) if wheels else foot}
            </body></body></body>""")
    trunk = f'<geom type="box" size="{0.18 * pairs - 0.15} 0.08 0.05" mass="{3.5 * pairs}"/>'
    return _robot(folder, trunk, [*legs, on_top], rest, beside)


def insect(folder, count=6, *, joints=3):
    """A round trunk of 1.2 kg, with its legs straight out all around."""
    legs, rod = [], '<geom type="capsule" size="0.008" fromto="0 0 0 {} 0 0" mass="0.05"/>'
    for n in range(count):
        angle = math.tau * (n + 0.5) / count
        knee = f'<joint name="knee{n}" axis="0 1 0" range="-0.5 2.6"/>' * (joints == 3)
        legs.append(f"""
            <body name="a{n}" pos="{0.1 * math.cos(angle)} {0.1 * math.sin(angle)} 0" euler="0 0 {angle}">
              <joint name="swing{n}" axis="0 0 1" range="-1 1"/>{rod.format(0.04)}
              <body name="b{n}" pos="0.04 0 0"><joint name="lift{n}" axis="0 -1 0" range="-1.6 1.6"/>{rod.format(0.08)}
                <body name="foot{n}" pos="0.08 0 0">{knee}{rod.format(0.13)}</body>
            </body></body>""")
    return _robot(folder, '<geom type="cylinder" size="0.09 0.02" mass="1.2"/>', legs, "")


def small_biped(folder, servo=None, *, wheels=False, on_top="", rest=""):
    """2 kg, on legs of 0.2 m. `servo` has the attributes of each leg joint's <position> actuator."""
    legs, names = [], []
    for side, y in (("l", 0.045), ("r", -0.045)):
        parts = [("yaw", 0.04, "0 0 1"), ("roll", 0, "1 0 0"), ("hip", 0, "0 1 0"), ("knee", 0.085, "0 1 0")]
        parts += [] if wheels else [("ankle", 0.085, "0 1 0"), ("foot", 0, "1 0 0")]
        leg = f'<body name="{side}" pos="0 {y} 0">'
        for name, drop, axis in parts:
            names.append(f"{side}_{name}")
            leg += f'<body name="{names[-1]}" pos="0 0 {-drop}"><joint name="{names[-1]}" axis="{axis}" range="-2 2"/>'
            leg += '<inertial pos="0 0 -0.01" mass="0.07" diaginertia="4e-5 4e-5 2e-5"/>'
        sole = '<geom type="box" size="0.05 0.028 0.005" pos="0.005 0 -0.025"/>'
        legs.append(leg + (_wheel(f"{side}_wheel", 0.085, 0.04) if wheels else sole) + "</body>" * (len(parts) + 1))
    servos = "".join(f'<position joint="{name}" {servo}/>' for name in names if servo)
    trunk = '<geom type="box" size="0.04 0.06 0.06" pos="0 0 0.04" mass="1.16"/>'
    return _robot(folder, trunk, [*legs, on_top], f"<actuator>{servos}</actuator>{rest}")
