<?xml version="1.0"?>
<!-- A tray, 0.6 m square, on a gimbal whose axes cross in the middle of its surface. -->
<robot name="tilting_tray">
  <link name="post">
    <inertial>
      <origin xyz="0 0 0.24"/>
      <mass value="5"/>
      <inertia ixx="0.097" iyy="0.097" izz="0.0023" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.235"/><geometry><cylinder radius="0.03" length="0.47"/></geometry></collision>
  </link>
  <joint name="roll" type="revolute">
    <parent link="post"/>
    <child link="gimbal"/>
    <origin xyz="0 0 0.5"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.5" upper="0.5" effort="20" velocity="10"/>
  </joint>
  <link name="gimbal">
    <inertial>
      <mass value="0.2"/>
      <inertia ixx="0.0001" iyy="0.0001" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="pitch" type="revolute">
    <parent link="gimbal"/>
    <child link="tray"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.5" upper="0.5" effort="20" velocity="10"/>
  </joint>
  <link name="tray">
    <inertial>
      <origin xyz="0 0 -0.015"/>
      <mass value="1"/>
      <inertia ixx="0.030075" iyy="0.030075" izz="0.06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.015"/><geometry><box size="0.6 0.6 0.03"/></geometry></collision>
  </link>
</robot>
