<?xml version="1.0"?>
<robot name="cartpole">
  <link name="rail">
    <inertial><mass value="0"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><box size="8 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="slider" type="prismatic">
    <parent link="rail"/>
    <child link="cart"/>
    <axis xyz="1 0 0"/>
    <limit lower="-4" upper="4" effort="1000" velocity="100"/>
  </joint>
  <link name="cart">
    <inertial>
      <mass value="1"/>
      <inertia ixx="0.00666667" iyy="0.00854167" izz="0.00854167" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><box size="0.25 0.2 0.2"/></geometry></collision>
  </link>
  <joint name="hinge" type="continuous">
    <parent link="cart"/>
    <child link="pole"/>
    <origin xyz="0 0.12 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 0.47"/>
      <mass value="1"/>
      <inertia ixx="0.08346667" iyy="0.08363333" izz="0.00043333" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.47"/><geometry><box size="0.06 0.04 1"/></geometry></collision>
  </link>
</robot>
