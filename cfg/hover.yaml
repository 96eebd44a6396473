sim: {dt: 0.01, decimation: 2}
env: {episode_length: 250}
rewards: {near: 1.0, on_goal: 1.0, spin: -0.2, action_rate: -0.01}

observations:
  lin_vel: {noise: 0.02}
  gravity: {noise: 0.01}
  ang_vel: {noise: 0.05}

randomize:
  mass: {scale: [0.95, 1.05]}

train:
  max_iterations: 200
  rollout_steps: 16
  epochs: 3
  optimizer: muon
  learning_rate: 3.0e-3
  target_kl: 0.02
  gamma: 0.98
  entropy_weight: 0.0
  actor_layers: [64, 64]
  critic_layers: [64, 64]
  activation: silu
  initial_noise: 0.3

play:
  task: {goal_radius: 0.1, start_distance: 1.0, start_noise: 0.5}
  camera: {follow: false, pos: [2.5, -2.5, 2.8], look_at: [0, 0, 2]}
