sim: {dt: 0.01, decimation: 5}
env: {episode_length: 1000}
rewards: {forward: 1.0, healthy: 1.0, control: -0.5}
train:
  max_iterations: 800
  rollout_steps: 8
  epochs: 3
  minibatches: 4
  optimizer: muon
  gamma: 0.985
  target_kl: 0.02
  entropy_weight: 0.002
  activation: silu
  initial_noise: 0.4
