<?xml version="1.0"?>
<!-- An arm of six joints with a parallel gripper. With every joint at zero, it points straight up. -->
<robot name="arm">
  <link name="base">
    <inertial><origin xyz="0 0 0.05"/><mass value="3"/><inertia ixx="0.0073" iyy="0.0073" izz="0.0096" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.08" length="0.1"/></geometry></collision>
  </link>
  <joint name="waist" type="revolute">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.1"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="60" velocity="3"/>
  </joint>
  <link name="turret">
    <inertial><origin xyz="0 0 0.09"/><mass value="2"/><inertia ixx="0.00372" iyy="0.00372" izz="0.00302" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.09"/><geometry><capsule radius="0.055" length="0.06"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.15"/><axis xyz="0 1 0"/>
    <limit lower="-1.9" upper="1.9" effort="80" velocity="3"/>
  </joint>
  <link name="upper_arm">
    <inertial><origin xyz="0 0 0.19"/><mass value="2.5"/><inertia ixx="0.0182" iyy="0.0182" izz="0.00253" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.19"/><geometry><capsule radius="0.045" length="0.24"/></geometry></collision>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0 0 0.36"/><axis xyz="0 1 0"/>
    <limit lower="-0.2" upper="2.7" effort="50" velocity="3"/>
  </joint>
  <link name="forearm">
    <inertial><origin xyz="0 0 0.1"/><mass value="1.2"/><inertia ixx="0.00234" iyy="0.00234" izz="0.000866" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.1"/><geometry><capsule radius="0.038" length="0.1"/></geometry></collision>
  </link>
  <joint name="forearm_roll" type="revolute">
    <parent link="forearm"/><child link="wrist"/><origin xyz="0 0 0.19"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="15" velocity="4"/>
  </joint>
  <link name="wrist">
    <inertial><origin xyz="0 0 0.065"/><mass value="0.7"/><inertia ixx="0.000673" iyy="0.000673" izz="0.000358" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.065"/><geometry><capsule radius="0.032" length="0.06"/></geometry></collision>
  </link>
  <joint name="wrist_pitch" type="revolute">
    <parent link="wrist"/><child link="flange"/><origin xyz="0 0 0.14"/><axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" effort="15" velocity="4"/>
  </joint>
  <link name="flange">
    <inertial><origin xyz="0 0 0.03"/><mass value="0.4"/><inertia ixx="0.000155" iyy="0.000155" izz="0.000157" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.03"/><geometry><capsule radius="0.028" length="0.02"/></geometry></collision>
  </link>
  <joint name="wrist_roll" type="revolute">
    <parent link="flange"/><child link="hand"/><origin xyz="0 0 0.07"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="10" velocity="4"/>
  </joint>
  <link name="hand">
    <inertial><origin xyz="0 0 0.02"/><mass value="0.5"/><inertia ixx="0.000667" iyy="0.000171" izz="0.000704" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.02"/><geometry><box size="0.05 0.12 0.04"/></geometry></collision>
  </link>
  <joint name="left_finger_joint" type="prismatic">
    <parent link="hand"/><child link="left_finger"/><origin xyz="0 0 0.04"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" effort="30" velocity="0.3"/>
  </joint>
  <link name="left_finger">
    <inertial><origin xyz="0 0.006 0.03"/><mass value="0.04"/><inertia ixx="1.25e-05" iyy="1.36e-05" izz="2.09e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0.006 0.03"/><geometry><box size="0.022 0.012 0.06"/></geometry></collision>
  </link>
  <joint name="right_finger_joint" type="prismatic">
    <parent link="hand"/><child link="right_finger"/><origin xyz="0 0 0.04"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.04" effort="30" velocity="0.3"/><mimic joint="left_finger_joint"/>
  </joint>
  <link name="right_finger">
    <inertial><origin xyz="0 -0.006 0.03"/><mass value="0.04"/><inertia ixx="1.25e-05" iyy="1.36e-05" izz="2.09e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 -0.006 0.03"/><geometry><box size="0.022 0.012 0.06"/></geometry></collision>
  </link>
</robot>
