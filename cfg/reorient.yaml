sim: {dt: 0.01, decimation: 8}
env: {episode_length: 250, clip_actions: 3.0}
rewards: {turn: 1.0, success: 3.0, drop: -2.0, off_centre: -0.01, pose: -0.02, action_rate: -0.0001}

observations:
  dof_pos: {noise: 0.01}

randomize:
  mass: {actor: cube, scale: [0.8, 1.2]}
  friction: {actor: cube, scale: [0.8, 1.2]}
  stiffness: {scale: [0.9, 1.1], together: true}

train:
  max_iterations: 3700
  rollout_steps: 8
  epochs: 3
  optimizer: muon
  target_kl: 0.02
  gamma: 0.96
  gae_lambda: 0.9
  entropy_weight: 0.001
  actor_layers: [192, 128]
  critic_layers: [192, 128]
  activation: silu
  initial_noise: 1.0
  save_interval: 250

play:
  task: {goal_angle: 0.4, start_noise: 0.1}
  camera: {follow: false, pos: [0.55, -0.45, 0.4], look_at: [0.1, 0, 0.07]}
