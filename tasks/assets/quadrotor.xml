<!-- A quadrotor of 0.8 kg, whose rotors together lift three times that. -->
<mujoco model="quadrotor">
  <option density="1.2" viscosity="1.8e-5"/>
  <default>
    <default class="arm"><geom type="capsule" size="0.008" mass="0.04" rgba="0.25 0.27 0.3 1"/></default>
    <default class="rotor"><geom type="cylinder" size="0.07 0.004" mass="0.06" rgba="0.9 0.5 0.15 1"/></default>
    <motor ctrlrange="0 6"/>
  </default>
  <worldbody>
    <body name="quadrotor" pos="0 0 0.05">
      <freejoint/>
      <geom type="box" size="0.06 0.04 0.02" mass="0.48" rgba="0.3 0.45 0.7 1"/>
      <geom class="arm" fromto="0.11 0.11 0 -0.11 -0.11 0"/>
      <geom class="arm" fromto="0.11 -0.11 0 -0.11 0.11 0"/>
      <geom class="rotor" pos="0.11 0.11 0.015"/>
      <geom class="rotor" pos="0.11 -0.11 0.015"/>
      <geom class="rotor" pos="-0.11 -0.11 0.015"/>
      <geom class="rotor" pos="-0.11 0.11 0.015"/>
      <site name="front_left" pos="0.11 0.11 0.015"/>
      <site name="front_right" pos="0.11 -0.11 0.015"/>
      <site name="rear_right" pos="-0.11 -0.11 0.015"/>
      <site name="rear_left" pos="-0.11 0.11 0.015"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="front_left" site="front_left" gear="0 0 1 0 0 0.016"/>
    <motor name="front_right" site="front_right" gear="0 0 1 0 0 -0.016"/>
    <motor name="rear_right" site="rear_right" gear="0 0 1 0 0 0.016"/>
    <motor name="rear_left" site="rear_left" gear="0 0 1 0 0 -0.016"/>
  </actuator>
</mujoco>
