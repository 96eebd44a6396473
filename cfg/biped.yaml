task:
  action_scale: 0.5 # soft servos, such as the G1's, would otherwise never lift a foot while exploring
  push_speed: 0.3
  step_height: 0.08
  landing_cost: 3.0
  tracking_width: 0.6
  command_forward: [-1.2, 1.2]
  command_sideways: [-0.6, 0.6]
  command_turning: [-0.6, 0.6]
  command_period: 2.5

rewards:
  track_lin_vel: 4.5
  wobble: -0.05
  height: -10.0
  pose: -0.1
  torque: -5.0e-5
  in_step: 4.0 # or standing still would long earn more than stepping
  foot_height: -6.0
  foot_slip: -0.3
  collision: -1.5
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
