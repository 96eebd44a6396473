<?xml version="1.0"?>
<!-- A hand that lies palm up, with five fingers around its palm. Each swings sideways, and bends twice. -->
<robot name="hand">
  <link name="palm">
    <inertial><origin xyz="0 0 -0.01"/><mass value="0.3"/><inertia ixx="0.000191" iyy="0.000191" izz="0.000361" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.01"/><geometry><box size="0.085 0.085 0.02"/></geometry></collision>
  </link>
  <joint name="first_swing" type="revolute">
    <parent link="palm"/><child link="first_knuckle"/><origin xyz="0.055 0 -0.01"/><axis xyz="1 0 0"/>
    <limit lower="-0.6" upper="0.6" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="first_knuckle">
    <inertial><origin xyz="0 0 0"/><mass value="0.02"/><inertia ixx="1.09e-06" iyy="6.67e-07" izz="9.07e-07" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.012 0.02 0.016"/></geometry></collision>
  </link>
  <joint name="first_bend" type="revolute">
    <parent link="first_knuckle"/><child link="first_middle"/><origin xyz="0.008 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.2" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="first_middle">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.03"/><inertia ixx="5.11e-06" iyy="5.11e-06" izz="1.81e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="first_curl" type="revolute">
    <parent link="first_middle"/><child link="first_tip"/><origin xyz="0.052 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.1" effort="0.3" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="first_tip">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.025"/><inertia ixx="4.26e-06" iyy="4.26e-06" izz="1.51e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="second_swing" type="revolute">
    <parent link="palm"/><child link="second_knuckle"/><origin xyz="0.017 0.0523 -0.01" rpy="0 0 1.257"/><axis xyz="1 0 0"/>
    <limit lower="-0.6" upper="0.6" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="second_knuckle">
    <inertial><origin xyz="0 0 0"/><mass value="0.02"/><inertia ixx="1.09e-06" iyy="6.67e-07" izz="9.07e-07" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.012 0.02 0.016"/></geometry></collision>
  </link>
  <joint name="second_bend" type="revolute">
    <parent link="second_knuckle"/><child link="second_middle"/><origin xyz="0.008 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.2" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="second_middle">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.03"/><inertia ixx="5.11e-06" iyy="5.11e-06" izz="1.81e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="second_curl" type="revolute">
    <parent link="second_middle"/><child link="second_tip"/><origin xyz="0.052 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.1" effort="0.3" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="second_tip">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.025"/><inertia ixx="4.26e-06" iyy="4.26e-06" izz="1.51e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="third_swing" type="revolute">
    <parent link="palm"/><child link="third_knuckle"/><origin xyz="-0.0445 0.0323 -0.01" rpy="0 0 2.513"/><axis xyz="1 0 0"/>
    <limit lower="-0.6" upper="0.6" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="third_knuckle">
    <inertial><origin xyz="0 0 0"/><mass value="0.02"/><inertia ixx="1.09e-06" iyy="6.67e-07" izz="9.07e-07" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.012 0.02 0.016"/></geometry></collision>
  </link>
  <joint name="third_bend" type="revolute">
    <parent link="third_knuckle"/><child link="third_middle"/><origin xyz="0.008 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.2" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="third_middle">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.03"/><inertia ixx="5.11e-06" iyy="5.11e-06" izz="1.81e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="third_curl" type="revolute">
    <parent link="third_middle"/><child link="third_tip"/><origin xyz="0.052 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.1" effort="0.3" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="third_tip">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.025"/><inertia ixx="4.26e-06" iyy="4.26e-06" izz="1.51e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="fourth_swing" type="revolute">
    <parent link="palm"/><child link="fourth_knuckle"/><origin xyz="-0.0445 -0.0323 -0.01" rpy="0 0 3.77"/><axis xyz="1 0 0"/>
    <limit lower="-0.6" upper="0.6" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="fourth_knuckle">
    <inertial><origin xyz="0 0 0"/><mass value="0.02"/><inertia ixx="1.09e-06" iyy="6.67e-07" izz="9.07e-07" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.012 0.02 0.016"/></geometry></collision>
  </link>
  <joint name="fourth_bend" type="revolute">
    <parent link="fourth_knuckle"/><child link="fourth_middle"/><origin xyz="0.008 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.2" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="fourth_middle">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.03"/><inertia ixx="5.11e-06" iyy="5.11e-06" izz="1.81e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="fourth_curl" type="revolute">
    <parent link="fourth_middle"/><child link="fourth_tip"/><origin xyz="0.052 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.1" effort="0.3" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="fourth_tip">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.025"/><inertia ixx="4.26e-06" iyy="4.26e-06" izz="1.51e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="fifth_swing" type="revolute">
    <parent link="palm"/><child link="fifth_knuckle"/><origin xyz="0.017 -0.0523 -0.01" rpy="0 0 5.027"/><axis xyz="1 0 0"/>
    <limit lower="-0.6" upper="0.6" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="fifth_knuckle">
    <inertial><origin xyz="0 0 0"/><mass value="0.02"/><inertia ixx="1.09e-06" iyy="6.67e-07" izz="9.07e-07" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0"/><geometry><box size="0.012 0.02 0.016"/></geometry></collision>
  </link>
  <joint name="fifth_bend" type="revolute">
    <parent link="fifth_knuckle"/><child link="fifth_middle"/><origin xyz="0.008 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.2" effort="0.4" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="fifth_middle">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.03"/><inertia ixx="5.11e-06" iyy="5.11e-06" izz="1.81e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
  <joint name="fifth_curl" type="revolute">
    <parent link="fifth_middle"/><child link="fifth_tip"/><origin xyz="0.052 0 0"/><axis xyz="0 -1 0"/>
    <limit lower="-0.2" upper="2.1" effort="0.3" velocity="8"/><dynamics damping="0.02"/>
  </joint>
  <link name="fifth_tip">
    <inertial><origin xyz="0.026 0 0" rpy="0 1.571 0"/><mass value="0.025"/><inertia ixx="4.26e-06" iyy="4.26e-06" izz="1.51e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.026 0 0" rpy="0 1.571 0"/><geometry><capsule radius="0.011" length="0.03"/></geometry></collision>
  </link>
</robot>
