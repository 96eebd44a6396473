sim: {dt: 0.005, decimation: 4}
env: {num_envs: 1024, episode_length: 200}
rewards: {near: 1.0, on_target: 1.0, effort: -0.02, drop: -10.0}

randomize:
  mass: {actor: ball, scale: [0.5, 1.5]}
  friction: {actor: ball, set: [0.5, 1.0]}

train:
  max_iterations: 120
  rollout_steps: 16
  learning_rate: 3.0e-3
  target_kl: 0.02
  gamma: 0.98
  actor_layers: [64, 32]
  critic_layers: [64, 32]
  initial_noise: 0.5
  entropy_weight: 0.0

play:
  task: {level: 1.0, throw_speed: 0.5, target_radius: 0.03}
  camera: {follow: false, pos: [0.8, -1.0, 1.2], look_at: [0, 0, 0.48]}
