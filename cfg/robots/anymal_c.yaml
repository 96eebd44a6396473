# ANYbotics ANYmal C, with the pose and gains of legged_gym. The model is not distributed with vecrl.
robot: anymal_c.urdf
feet: .*_FOOT
default_pose: {.*_HAA: 0.0, .F_HFE: 0.4, .H_HFE: -0.4, .F_KFE: -0.8, .H_KFE: 0.8}
stiffness: 80.0
damping: 2.0
