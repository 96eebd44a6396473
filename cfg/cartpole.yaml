sim: {dt: 0.00833333333, decimation: 2}
env: {num_envs: 512, episode_length: 500}
rewards: {upright: 1.0, cart_speed: -0.01, pole_speed: -0.005, failure: -2.0}
train:
  max_iterations: 50
  rollout_steps: 8
  minibatches: 2
  learning_rate: 5.0e-3
  target_kl: 0.02
  actor_layers: [32, 32]
  critic_layers: [32, 32]
  initial_noise: 0.3
  entropy_weight: 0.0
with_sac: {train: {max_iterations: 80, actor_layers: [32, 32], critic_layers: [64, 64]}}
