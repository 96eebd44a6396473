<!-- One of every kind of row, in a fluid, with boxes and an ellipsoid that resist turning. -->
<mujoco>
  <option integrator="implicitfast" timestep=".004" density="30" viscosity=".02" cone="elliptic"/>
  <default><geom type="capsule" size=".02" contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="1 1 1" contype="1" conaffinity="1"/>
    <site name="roof" pos="0 0 1"/>
    <body name="arm" pos="0 0 .5">
      <joint name="a" axis="0 1 0" damping=".1"/><geom fromto="0 0 0 .3 0 0"/><site name="elbow" pos=".2 0 .03"/>
      <body name="rod" pos=".3 0 0"><joint type="ball" range="0 50"/><geom fromto="0 0 0 0 .2 0"/></body>
      <body name="twig" pos=".1 0 0"><joint name="b" axis="0 0 1"/><geom fromto="0 0 0 .2 .2 0"/></body>
      <body name="bud"><joint name="c" axis="1 0 0" armature=".01"/><geom fromto="0 0 0 0 -.1 0"/></body>
    </body>
    <body name="load" pos="0 -.2 .5"><freejoint/><geom size=".04" type="sphere"/></body>
    <body name="crate" pos="1 0 .049">
      <freejoint/><geom type="box" size=".1 .08 .05" contype="1" conaffinity="1"/><site name="jet"/>
    </body>
    <body name="lid" pos="1.02 0 .118" euler="0 0 30">
      <freejoint/><geom type="box" size=".09 .09 .02" contype="1" conaffinity="1" condim="4" friction=".8 .02"/>
    </body>
    <body name="egg" pos="1 0 .165">
      <freejoint/><geom type="ellipsoid" size=".05 .04 .03" contype="1" conaffinity="1" condim="6" friction="1 .01 .003"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="belt" range="-.3 .3" frictionloss=".05"><joint joint="a" coef="1"/><joint joint="b" coef=".5"/></fixed>
    <spatial name="cable" stiffness="400" damping="5" springlength="0 .5"><site site="roof"/><site site="elbow"/></spatial>
  </tendon>
  <equality>
    <connect body1="rod" body2="twig" anchor="0 .2 0"/>
    <weld body1="bud" body2="load"/>
    <joint joint1="c" joint2="a" polycoef="0 .5 .3 0 0"/>
  </equality>
  <actuator>
    <position tendon="belt" kp="8" kv=".2" timeconst=".03" forcerange="-3 3"/>
    <motor site="jet" gear="30 0 0 0 0 1"/>
  </actuator>
</mujoco>
