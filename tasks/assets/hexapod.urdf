<?xml version="1.0"?>
<!-- A 10 kg hexapod with legs like an insect's: each swings about an upright hip, and then lifts and bends.
     At zero every leg points straight out. Each inertia is that of a plain box or rod of the part's size. -->
<robot name="hexapod">
  <link name="trunk">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="5.2"/>
      <inertia ixx="0.0248" iyy="0.112" izz="0.129" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><box size="0.5 0.22 0.09"/></geometry></collision>
  </link>

  <joint name="FL_coxa_joint" type="revolute">
    <parent link="trunk"/>
    <child link="FL_coxa"/>
    <origin xyz="0.24 0.1 0" rpy="0 0 0.8726646"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="0.9" effort="17" velocity="20"/>
  </joint>
  <link name="FL_coxa">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="0.000125" iyy="0.000153" izz="0.000153" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="FL_femur_joint" type="revolute">
    <parent link="FL_coxa"/>
    <child link="FL_femur"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.5" effort="17" velocity="20"/>
  </joint>
  <link name="FL_femur">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="0.35"/>
      <inertia ixx="5.25e-05" iyy="0.000971" izz="0.000971" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.09 0 0"/><geometry><box size="0.18 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="FL_tibia_joint" type="revolute">
    <parent link="FL_femur"/>
    <child link="FL_tibia"/>
    <origin xyz="0.18 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.6" effort="17" velocity="20"/>
  </joint>
  <link name="FL_tibia">
    <inertial>
      <origin xyz="0.11 0 0"/>
      <mass value="0.13"/>
      <inertia ixx="8.7e-06" iyy="0.000529" izz="0.000529" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.02 0.02"/></geometry></collision>
  </link>
  <joint name="FL_foot_joint" type="fixed">
    <parent link="FL_tibia"/>
    <child link="FL_foot"/>
    <origin xyz="0.26 0 0"/>
  </joint>
  <link name="FL_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.018"/></geometry></collision>
  </link>

  <joint name="FR_coxa_joint" type="revolute">
    <parent link="trunk"/>
    <child link="FR_coxa"/>
    <origin xyz="0.24 -0.1 0" rpy="0 0 -0.8726646"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="0.9" effort="17" velocity="20"/>
  </joint>
  <link name="FR_coxa">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="0.000125" iyy="0.000153" izz="0.000153" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="FR_femur_joint" type="revolute">
    <parent link="FR_coxa"/>
    <child link="FR_femur"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.5" effort="17" velocity="20"/>
  </joint>
  <link name="FR_femur">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="0.35"/>
      <inertia ixx="5.25e-05" iyy="0.000971" izz="0.000971" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.09 0 0"/><geometry><box size="0.18 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="FR_tibia_joint" type="revolute">
    <parent link="FR_femur"/>
    <child link="FR_tibia"/>
    <origin xyz="0.18 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.6" effort="17" velocity="20"/>
  </joint>
  <link name="FR_tibia">
    <inertial>
      <origin xyz="0.11 0 0"/>
      <mass value="0.13"/>
      <inertia ixx="8.7e-06" iyy="0.000529" izz="0.000529" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.02 0.02"/></geometry></collision>
  </link>
  <joint name="FR_foot_joint" type="fixed">
    <parent link="FR_tibia"/>
    <child link="FR_foot"/>
    <origin xyz="0.26 0 0"/>
  </joint>
  <link name="FR_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.018"/></geometry></collision>
  </link>

  <joint name="ML_coxa_joint" type="revolute">
    <parent link="trunk"/>
    <child link="ML_coxa"/>
    <origin xyz="0 0.14 0" rpy="0 0 1.5707963"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="0.9" effort="17" velocity="20"/>
  </joint>
  <link name="ML_coxa">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="0.000125" iyy="0.000153" izz="0.000153" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="ML_femur_joint" type="revolute">
    <parent link="ML_coxa"/>
    <child link="ML_femur"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.5" effort="17" velocity="20"/>
  </joint>
  <link name="ML_femur">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="0.35"/>
      <inertia ixx="5.25e-05" iyy="0.000971" izz="0.000971" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.09 0 0"/><geometry><box size="0.18 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="ML_tibia_joint" type="revolute">
    <parent link="ML_femur"/>
    <child link="ML_tibia"/>
    <origin xyz="0.18 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.6" effort="17" velocity="20"/>
  </joint>
  <link name="ML_tibia">
    <inertial>
      <origin xyz="0.11 0 0"/>
      <mass value="0.13"/>
      <inertia ixx="8.7e-06" iyy="0.000529" izz="0.000529" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.02 0.02"/></geometry></collision>
  </link>
  <joint name="ML_foot_joint" type="fixed">
    <parent link="ML_tibia"/>
    <child link="ML_foot"/>
    <origin xyz="0.26 0 0"/>
  </joint>
  <link name="ML_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.018"/></geometry></collision>
  </link>

  <joint name="MR_coxa_joint" type="revolute">
    <parent link="trunk"/>
    <child link="MR_coxa"/>
    <origin xyz="0 -0.14 0" rpy="0 0 -1.5707963"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="0.9" effort="17" velocity="20"/>
  </joint>
  <link name="MR_coxa">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="0.000125" iyy="0.000153" izz="0.000153" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="MR_femur_joint" type="revolute">
    <parent link="MR_coxa"/>
    <child link="MR_femur"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.5" effort="17" velocity="20"/>
  </joint>
  <link name="MR_femur">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="0.35"/>
      <inertia ixx="5.25e-05" iyy="0.000971" izz="0.000971" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.09 0 0"/><geometry><box size="0.18 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="MR_tibia_joint" type="revolute">
    <parent link="MR_femur"/>
    <child link="MR_tibia"/>
    <origin xyz="0.18 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.6" effort="17" velocity="20"/>
  </joint>
  <link name="MR_tibia">
    <inertial>
      <origin xyz="0.11 0 0"/>
      <mass value="0.13"/>
      <inertia ixx="8.7e-06" iyy="0.000529" izz="0.000529" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.02 0.02"/></geometry></collision>
  </link>
  <joint name="MR_foot_joint" type="fixed">
    <parent link="MR_tibia"/>
    <child link="MR_foot"/>
    <origin xyz="0.26 0 0"/>
  </joint>
  <link name="MR_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.018"/></geometry></collision>
  </link>

  <joint name="RL_coxa_joint" type="revolute">
    <parent link="trunk"/>
    <child link="RL_coxa"/>
    <origin xyz="-0.24 0.1 0" rpy="0 0 2.2689280"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="0.9" effort="17" velocity="20"/>
  </joint>
  <link name="RL_coxa">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="0.000125" iyy="0.000153" izz="0.000153" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="RL_femur_joint" type="revolute">
    <parent link="RL_coxa"/>
    <child link="RL_femur"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.5" effort="17" velocity="20"/>
  </joint>
  <link name="RL_femur">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="0.35"/>
      <inertia ixx="5.25e-05" iyy="0.000971" izz="0.000971" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.09 0 0"/><geometry><box size="0.18 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="RL_tibia_joint" type="revolute">
    <parent link="RL_femur"/>
    <child link="RL_tibia"/>
    <origin xyz="0.18 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.6" effort="17" velocity="20"/>
  </joint>
  <link name="RL_tibia">
    <inertial>
      <origin xyz="0.11 0 0"/>
      <mass value="0.13"/>
      <inertia ixx="8.7e-06" iyy="0.000529" izz="0.000529" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.02 0.02"/></geometry></collision>
  </link>
  <joint name="RL_foot_joint" type="fixed">
    <parent link="RL_tibia"/>
    <child link="RL_foot"/>
    <origin xyz="0.26 0 0"/>
  </joint>
  <link name="RL_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.018"/></geometry></collision>
  </link>

  <joint name="RR_coxa_joint" type="revolute">
    <parent link="trunk"/>
    <child link="RR_coxa"/>
    <origin xyz="-0.24 -0.1 0" rpy="0 0 -2.2689280"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="0.9" effort="17" velocity="20"/>
  </joint>
  <link name="RR_coxa">
    <inertial>
      <origin xyz="0.03 0 0"/>
      <mass value="0.3"/>
      <inertia ixx="0.000125" iyy="0.000153" izz="0.000153" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="RR_femur_joint" type="revolute">
    <parent link="RR_coxa"/>
    <child link="RR_femur"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.3" upper="1.5" effort="17" velocity="20"/>
  </joint>
  <link name="RR_femur">
    <inertial>
      <origin xyz="0.09 0 0"/>
      <mass value="0.35"/>
      <inertia ixx="5.25e-05" iyy="0.000971" izz="0.000971" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.09 0 0"/><geometry><box size="0.18 0.03 0.03"/></geometry></collision>
  </link>
  <joint name="RR_tibia_joint" type="revolute">
    <parent link="RR_femur"/>
    <child link="RR_tibia"/>
    <origin xyz="0.18 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.6" effort="17" velocity="20"/>
  </joint>
  <link name="RR_tibia">
    <inertial>
      <origin xyz="0.11 0 0"/>
      <mass value="0.13"/>
      <inertia ixx="8.7e-06" iyy="0.000529" izz="0.000529" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0.11 0 0"/><geometry><box size="0.22 0.02 0.02"/></geometry></collision>
  </link>
  <joint name="RR_foot_joint" type="fixed">
    <parent link="RR_tibia"/>
    <child link="RR_foot"/>
    <origin xyz="0.26 0 0"/>
  </joint>
  <link name="RR_foot">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.02"/>
      <inertia ixx="2.6e-06" iyy="2.6e-06" izz="2.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.018"/></geometry></collision>
  </link>
</robot>
