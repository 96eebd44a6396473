sim: {dt: 0.005, decimation: 4}
env: {num_envs: 2048, episode_length: 1000, clip_actions: 6.0}

# Falls come at sharp changes of command, so training has more and larger ones than evaluation.
task:
  command_forward: [-1.2, 1.2]
  command_sideways: [-1.2, 1.2]
  command_turning: [-1.2, 1.2]
  command_period: 1.6

rewards:
  track_lin_vel: 2.0
  track_ang_vel: 0.75
  bounce: -1.0
  wobble: -0.03
  tilt: -10.0
  height: -2.0
  pose: -0.05
  torque: -1.0e-4
  action_rate: -0.01
  in_step: 0.5
  foot_height: -1.0
  foot_slip: -0.05
  collision: -0.5
  fall: -50.0

observations:
  lin_vel: {groups: [critic]}
  height: {groups: [critic]}
  feet_touching: {groups: [critic]}

train:
  max_iterations: 280
  rollout_steps: 16
  epochs: 3
  minibatches: 8
  gamma: 0.97
  gae_lambda: 0.9
  target_kl: 0.02
  activation: silu
  initial_noise: 0.8

# What "walks" is measured under. Training settings do not change it.
play:
  num_envs: 1024
  episode_length: 1000
  task:
    command_forward: [-1.0, 1.0]
    command_sideways: [-1.0, 1.0]
    command_turning: [-1.0, 1.0]
    command_period: 5.0
    start_noise: 0.1
