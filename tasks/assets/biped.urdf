<?xml version="1.0"?>
<!-- A 30 kg biped, 1.3 m tall, with six joints in each leg and one in each arm.
     Each inertia is that of a plain box of the part's size. -->
<robot name="biped">
  <link name="trunk">
    <inertial>
      <origin xyz="0 0 0.17"/>
      <mass value="13"/>
      <inertia ixx="0.312" iyy="0.277" izz="0.0901" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.14 0.22 0.1"/></geometry></collision>
    <collision><origin xyz="0 0 0.22"/><geometry><box size="0.16 0.26 0.3"/></geometry></collision>
    <collision><origin xyz="0 0 0.47"/><geometry><sphere radius="0.085"/></geometry></collision>
  </link>

  <joint name="left_hip_yaw_joint" type="revolute">
    <parent link="trunk"/>
    <child link="left_hip_yaw"/>
    <origin xyz="0 0.09 -0.06"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.8" upper="0.8" effort="60" velocity="25"/>
  </joint>
  <link name="left_hip_yaw">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.7"/>
      <inertia ixx="0.000583" iyy="0.000583" izz="0.000747" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="left_hip_roll_joint" type="revolute">
    <parent link="left_hip_yaw"/>
    <child link="left_hip_roll"/>
    <origin xyz="0 0 -0.04"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.4" upper="0.8" effort="90" velocity="25"/>
  </joint>
  <link name="left_hip_roll">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.9"/>
      <inertia ixx="0.00121" iyy="0.00121" izz="0.00121" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.058"/></geometry></collision>
  </link>
  <joint name="left_thigh_joint" type="revolute">
    <parent link="left_hip_roll"/>
    <child link="left_thigh"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.8" upper="1" effort="90" velocity="25"/>
  </joint>
  <link name="left_thigh">
    <inertial>
      <origin xyz="0 0 -0.13"/>
      <mass value="2.6"/>
      <inertia ixx="0.0213" iyy="0.0213" izz="0.00351" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.15"/><geometry><cylinder radius="0.048" length="0.24"/></geometry></collision>
  </link>
  <joint name="left_shank_joint" type="revolute">
    <parent link="left_thigh"/>
    <child link="left_shank"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="2.3" effort="130" velocity="20"/>
  </joint>
  <link name="left_shank">
    <inertial>
      <origin xyz="0 0 -0.12"/>
      <mass value="1.8"/>
      <inertia ixx="0.0142" iyy="0.0142" izz="0.00147" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.052"/></geometry></collision>
    <collision><origin xyz="0 0 -0.15"/><geometry><cylinder radius="0.035" length="0.25"/></geometry></collision>
  </link>
  <joint name="left_ankle_joint" type="revolute">
    <parent link="left_shank"/>
    <child link="left_ankle"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.9" upper="0.6" effort="50" velocity="25"/>
  </joint>
  <link name="left_ankle">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="5.33e-05" iyy="5.33e-05" izz="5.33e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="left_foot_joint" type="revolute">
    <parent link="left_ankle"/>
    <child link="left_foot"/>
    <origin xyz="0 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.35" upper="0.35" effort="35" velocity="25"/>
  </joint>
  <link name="left_foot">
    <inertial>
      <origin xyz="0.03 0 -0.03"/>
      <mass value="0.6"/>
      <inertia ixx="0.0004" iyy="0.00208" izz="0.00232" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.03 0 -0.03"/><geometry><box size="0.2 0.08 0.04"/></geometry></collision>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.036"/></geometry></collision>
  </link>
  <joint name="left_arm_joint" type="revolute">
    <parent link="trunk"/>
    <child link="left_arm"/>
    <origin xyz="0 0.185 0.32"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="25" velocity="25"/>
  </joint>
  <link name="left_arm">
    <inertial>
      <origin xyz="0 0 -0.18"/>
      <mass value="1.7"/>
      <inertia ixx="0.0255" iyy="0.0255" izz="0.00102" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.052"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><cylinder radius="0.032" length="0.38"/></geometry></collision>
  </link>

  <joint name="right_hip_yaw_joint" type="revolute">
    <parent link="trunk"/>
    <child link="right_hip_yaw"/>
    <origin xyz="0 -0.09 -0.06"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.8" upper="0.8" effort="60" velocity="25"/>
  </joint>
  <link name="right_hip_yaw">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.7"/>
      <inertia ixx="0.000583" iyy="0.000583" izz="0.000747" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="right_hip_roll_joint" type="revolute">
    <parent link="right_hip_yaw"/>
    <child link="right_hip_roll"/>
    <origin xyz="0 0 -0.04"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.8" upper="0.4" effort="90" velocity="25"/>
  </joint>
  <link name="right_hip_roll">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.9"/>
      <inertia ixx="0.00121" iyy="0.00121" izz="0.00121" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.058"/></geometry></collision>
  </link>
  <joint name="right_thigh_joint" type="revolute">
    <parent link="right_hip_roll"/>
    <child link="right_thigh"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.8" upper="1" effort="90" velocity="25"/>
  </joint>
  <link name="right_thigh">
    <inertial>
      <origin xyz="0 0 -0.13"/>
      <mass value="2.6"/>
      <inertia ixx="0.0213" iyy="0.0213" izz="0.00351" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.15"/><geometry><cylinder radius="0.048" length="0.24"/></geometry></collision>
  </link>
  <joint name="right_shank_joint" type="revolute">
    <parent link="right_thigh"/>
    <child link="right_shank"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="2.3" effort="130" velocity="20"/>
  </joint>
  <link name="right_shank">
    <inertial>
      <origin xyz="0 0 -0.12"/>
      <mass value="1.8"/>
      <inertia ixx="0.0142" iyy="0.0142" izz="0.00147" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.052"/></geometry></collision>
    <collision><origin xyz="0 0 -0.15"/><geometry><cylinder radius="0.035" length="0.25"/></geometry></collision>
  </link>
  <joint name="right_ankle_joint" type="revolute">
    <parent link="right_shank"/>
    <child link="right_ankle"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.9" upper="0.6" effort="50" velocity="25"/>
  </joint>
  <link name="right_ankle">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="5.33e-05" iyy="5.33e-05" izz="5.33e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="right_foot_joint" type="revolute">
    <parent link="right_ankle"/>
    <child link="right_foot"/>
    <origin xyz="0 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.35" upper="0.35" effort="35" velocity="25"/>
  </joint>
  <link name="right_foot">
    <inertial>
      <origin xyz="0.03 0 -0.03"/>
      <mass value="0.6"/>
      <inertia ixx="0.0004" iyy="0.00208" izz="0.00232" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.03 0 -0.03"/><geometry><box size="0.2 0.08 0.04"/></geometry></collision>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.036"/></geometry></collision>
  </link>
  <joint name="right_arm_joint" type="revolute">
    <parent link="trunk"/>
    <child link="right_arm"/>
    <origin xyz="0 -0.185 0.32"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="25" velocity="25"/>
  </joint>
  <link name="right_arm">
    <inertial>
      <origin xyz="0 0 -0.18"/>
      <mass value="1.7"/>
      <inertia ixx="0.0255" iyy="0.0255" izz="0.00102" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0"/><geometry><sphere radius="0.052"/></geometry></collision>
    <collision><origin xyz="0 0 -0.2"/><geometry><cylinder radius="0.032" length="0.38"/></geometry></collision>
  </link>
</robot>
