sim: {dt: 0.005, decimation: 6}
env: {episode_length: 70}
rewards: {goal: 1.0, tilt: -0.1, ground: -0.5, joint_speed: -0.002, action_rate: -0.005}

observations:
  dof_pos: {noise: 0.002}
  dof_vel: {noise: 0.05}

randomize:
  stiffness: {scale: [0.9, 1.1], together: true}
  damping: {scale: [0.9, 1.1], together: true}

train:
  max_iterations: 120
  rollout_steps: 8
  epochs: 3
  optimizer: muon
  learning_rate: 3.0e-3
  target_kl: 0.02
  gamma: 0.92
  gae_lambda: 0.85
  entropy_weight: 0.0
  actor_layers: [64, 64]
  critic_layers: [64, 64]
  activation: silu
  initial_noise: 0.5

play:
  task: {goal_radius: 0.02, start_noise: 0.2}
  camera: {follow: false, pos: [1.6, -1.3, 1.0], look_at: [0.3, 0, 0.25]}
