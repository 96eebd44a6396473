task:
  push_speed: 0.3
  step_height: 0.08
  tracking_width: 0.6
  command_forward: [-1.2, 1.2]
  command_sideways: [-0.6, 0.6]
  command_turning: [-0.6, 0.6]
  command_period: 2.5

rewards:
  wobble: -0.05
  height: -10.0
  pose: -0.1
  torque: -5.0e-5
  foot_slip: -0.3
  foot_tilt: -1.0
  foot_twist: -2.0
  crossing: -1.0
  fall: -20.0

train:
  max_iterations: 1200
  rollout_steps: 8
  minibatches: 4
  gamma: 0.98
  gae_lambda: 0.92
  actor_layers: [128, 64]
  critic_layers: [128, 64]

play:
  task:
    command_forward: [-1.0, 1.0]
    command_sideways: [-0.5, 0.5]
    command_turning: [-0.5, 0.5]
