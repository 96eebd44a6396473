<?xml version="1.0"?>
<!-- A 15 kg quadruped with the published masses, link lengths and torques of the Unitree Go2 class.
     Each inertia is that of a plain box or cylinder of the part's size. -->
<robot name="quadruped">
  <link name="trunk">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="6.9"/>
      <inertia ixx="0.0256" iyy="0.099" izz="0.111" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><box size="0.4 0.18 0.11"/></geometry></collision>
  </link>

  <joint name="FL_hip_joint" type="revolute">
    <parent link="trunk"/>
    <child link="FL_hip"/>
    <origin xyz="0.19 0.05 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-1.0" upper="1.0" effort="23.7" velocity="30"/>
  </joint>
  <link name="FL_hip">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.68"/>
      <inertia ixx="0.000548" iyy="0.000688" izz="0.000548" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0.06 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.045" length="0.06"/></geometry></collision>
  </link>
  <joint name="FL_thigh_joint" type="revolute">
    <parent link="FL_hip"/>
    <child link="FL_thigh"/>
    <origin xyz="0 0.09 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="3.4" effort="23.7" velocity="30"/>
  </joint>
  <link name="FL_thigh">
    <inertial>
      <origin xyz="0 -0.02 -0.035"/>
      <mass value="1.15"/>
      <inertia ixx="0.00469" iyy="0.00469" izz="0.00069" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065"/><geometry><box size="0.035 0.025 0.213"/></geometry></collision>
  </link>
  <joint name="FL_calf_joint" type="revolute">
    <parent link="FL_thigh"/>
    <child link="FL_calf"/>
    <origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.85" effort="45.4" velocity="16"/>
  </joint>
  <link name="FL_calf">
    <inertial>
      <origin xyz="0 0 -0.1"/>
      <mass value="0.2"/>
      <inertia ixx="0.000766" iyy="0.000766" izz="1.92e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.085"/><geometry><cylinder radius="0.012" length="0.17"/></geometry></collision>
  </link>
  <joint name="FL_foot_joint" type="fixed" dont_collapse="true">
    <parent link="FL_calf"/>
    <child link="FL_foot"/>
    <origin xyz="0 0 -0.213"/>
  </joint>
  <link name="FL_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.04"/>
      <inertia ixx="7.74e-06" iyy="7.74e-06" izz="7.74e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.022"/></geometry></collision>
  </link>

  <joint name="FR_hip_joint" type="revolute">
    <parent link="trunk"/>
    <child link="FR_hip"/>
    <origin xyz="0.19 -0.05 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-1.0" upper="1.0" effort="23.7" velocity="30"/>
  </joint>
  <link name="FR_hip">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.68"/>
      <inertia ixx="0.000548" iyy="0.000688" izz="0.000548" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 -0.06 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.045" length="0.06"/></geometry></collision>
  </link>
  <joint name="FR_thigh_joint" type="revolute">
    <parent link="FR_hip"/>
    <child link="FR_thigh"/>
    <origin xyz="0 -0.09 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="3.4" effort="23.7" velocity="30"/>
  </joint>
  <link name="FR_thigh">
    <inertial>
      <origin xyz="0 0.02 -0.035"/>
      <mass value="1.15"/>
      <inertia ixx="0.00469" iyy="0.00469" izz="0.00069" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065"/><geometry><box size="0.035 0.025 0.213"/></geometry></collision>
  </link>
  <joint name="FR_calf_joint" type="revolute">
    <parent link="FR_thigh"/>
    <child link="FR_calf"/>
    <origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.85" effort="45.4" velocity="16"/>
  </joint>
  <link name="FR_calf">
    <inertial>
      <origin xyz="0 0 -0.1"/>
      <mass value="0.2"/>
      <inertia ixx="0.000766" iyy="0.000766" izz="1.92e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.085"/><geometry><cylinder radius="0.012" length="0.17"/></geometry></collision>
  </link>
  <joint name="FR_foot_joint" type="fixed" dont_collapse="true">
    <parent link="FR_calf"/>
    <child link="FR_foot"/>
    <origin xyz="0 0 -0.213"/>
  </joint>
  <link name="FR_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.04"/>
      <inertia ixx="7.74e-06" iyy="7.74e-06" izz="7.74e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.022"/></geometry></collision>
  </link>

  <joint name="RL_hip_joint" type="revolute">
    <parent link="trunk"/>
    <child link="RL_hip"/>
    <origin xyz="-0.19 0.05 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-1.0" upper="1.0" effort="23.7" velocity="30"/>
  </joint>
  <link name="RL_hip">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.68"/>
      <inertia ixx="0.000548" iyy="0.000688" izz="0.000548" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0.06 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.045" length="0.06"/></geometry></collision>
  </link>
  <joint name="RL_thigh_joint" type="revolute">
    <parent link="RL_hip"/>
    <child link="RL_thigh"/>
    <origin xyz="0 0.09 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="3.4" effort="23.7" velocity="30"/>
  </joint>
  <link name="RL_thigh">
    <inertial>
      <origin xyz="0 -0.02 -0.035"/>
      <mass value="1.15"/>
      <inertia ixx="0.00469" iyy="0.00469" izz="0.00069" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065"/><geometry><box size="0.035 0.025 0.213"/></geometry></collision>
  </link>
  <joint name="RL_calf_joint" type="revolute">
    <parent link="RL_thigh"/>
    <child link="RL_calf"/>
    <origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.85" effort="45.4" velocity="16"/>
  </joint>
  <link name="RL_calf">
    <inertial>
      <origin xyz="0 0 -0.1"/>
      <mass value="0.2"/>
      <inertia ixx="0.000766" iyy="0.000766" izz="1.92e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.085"/><geometry><cylinder radius="0.012" length="0.17"/></geometry></collision>
  </link>
  <joint name="RL_foot_joint" type="fixed" dont_collapse="true">
    <parent link="RL_calf"/>
    <child link="RL_foot"/>
    <origin xyz="0 0 -0.213"/>
  </joint>
  <link name="RL_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.04"/>
      <inertia ixx="7.74e-06" iyy="7.74e-06" izz="7.74e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.022"/></geometry></collision>
  </link>

  <joint name="RR_hip_joint" type="revolute">
    <parent link="trunk"/>
    <child link="RR_hip"/>
    <origin xyz="-0.19 -0.05 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-1.0" upper="1.0" effort="23.7" velocity="30"/>
  </joint>
  <link name="RR_hip">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.68"/>
      <inertia ixx="0.000548" iyy="0.000688" izz="0.000548" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 -0.06 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.045" length="0.06"/></geometry></collision>
  </link>
  <joint name="RR_thigh_joint" type="revolute">
    <parent link="RR_hip"/>
    <child link="RR_thigh"/>
    <origin xyz="0 -0.09 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="3.4" effort="23.7" velocity="30"/>
  </joint>
  <link name="RR_thigh">
    <inertial>
      <origin xyz="0 0.02 -0.035"/>
      <mass value="1.15"/>
      <inertia ixx="0.00469" iyy="0.00469" izz="0.00069" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065"/><geometry><box size="0.035 0.025 0.213"/></geometry></collision>
  </link>
  <joint name="RR_calf_joint" type="revolute">
    <parent link="RR_thigh"/>
    <child link="RR_calf"/>
    <origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="-0.85" effort="45.4" velocity="16"/>
  </joint>
  <link name="RR_calf">
    <inertial>
      <origin xyz="0 0 -0.1"/>
      <mass value="0.2"/>
      <inertia ixx="0.000766" iyy="0.000766" izz="1.92e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.085"/><geometry><cylinder radius="0.012" length="0.17"/></geometry></collision>
  </link>
  <joint name="RR_foot_joint" type="fixed" dont_collapse="true">
    <parent link="RR_calf"/>
    <child link="RR_foot"/>
    <origin xyz="0 0 -0.213"/>
  </joint>
  <link name="RR_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.04"/>
      <inertia ixx="7.74e-06" iyy="7.74e-06" izz="7.74e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.022"/></geometry></collision>
  </link>
</robot>
