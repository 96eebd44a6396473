sim: {dt: 0.005, decimation: 4}
env: {episode_length: 750, clip_actions: 6.0}

rewards:
  track_lin_vel: 4.0
  track_ang_vel: 1.5
  arrival: 160.0 # more than the rewards that arriving cuts off, or the robot would linger
  bump: -2.0
  fall: -50.0
  bounce: -1.0
  wobble: -0.03
  tilt: -5.0
  height: -4.0
  torque: -1.0e-4
  action_rate: -0.01
  in_step: 2.5
  foot_height: -1.5
  foot_slip: -0.4

observations:
  ang_vel: {noise: 0.2}
  gravity: {noise: 0.05}
  dof_pos: {noise: 0.01}
  dof_vel: {noise: 1.0}
  ranges: {noise: 0.02}
  lin_vel: {groups: [critic]}
  way: {groups: [critic]} # the policy must find it from the lidar

randomize:
  friction: {set: [0.5, 1.25], together: true}
  mass: {scale: [0.9, 1.1]}
  stiffness: {scale: [0.9, 1.1], together: true}
  damping: {scale: [0.8, 1.2], together: true}

train:
  max_iterations: 1000
  rollout_steps: 4
  epochs: 3
  minibatches: 2
  optimizer: muon
  entropy_weight: 0.003
  save_interval: 250
  gamma: 0.95
  gae_lambda: 0.9
  target_kl: 0.02
  actor_layers: [128, 64]
  critic_layers: [128, 64]
  activation: silu
  initial_noise: 0.8

play:
  task: {goal_distance: 4.0, goal_radius: 0.3}
  camera: {pos: [2.5, -3.0, 3.0], fov: 0.8}
