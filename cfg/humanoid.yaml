sim: {dt: 0.003, decimation: 5}
env: {clip_actions: 0.4}
rewards: {forward: 1.25, healthy: 5.0, control: -0.1}
train:
  max_iterations: 900
  optimizer: muon
  epochs: 4
  gamma: 0.99
  entropy_weight: 0.0
  actor_layers: [128, 128]
  critic_layers: [128, 128]
  initial_noise: 0.2

with_sac:
  train: {max_iterations: 2400}
