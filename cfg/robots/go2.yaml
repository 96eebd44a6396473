# Unitree Go2, with the pose and gains of unitree_rl_gym. The model is not distributed with vecrl.
robot: go2.urdf
feet: .*_foot
default_pose: {.L_hip_joint: 0.1, .R_hip_joint: -0.1, F._thigh_joint: 0.8, R._thigh_joint: 1.0, .*_calf_joint: -1.5}
stiffness: 20.0
damping: 0.5
