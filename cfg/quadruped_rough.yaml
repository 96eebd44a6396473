env: {episode_length: 600, clip_actions: 8.0}

task:
  gait_slowdown: 1.3
  step_height: 0.3
  gentle_swing: false # a foot must clear an edge early and late in its swing
  landing_cost: 2.0
  command_forward: [-1.0, 1.0]
  command_sideways: [-0.7, 0.7]
  command_turning: [-1.0, 1.0]
  command_period: 3.0
  command_standing: 0.1

# A robot on stairs must pitch, rise, stretch and brush the edges.
rewards:
  bounce: -0.3
  wobble: -0.015
  tilt: -0.5
  height: -1.5
  pose: -0.03
  torque: -5.0e-5
  action_rate: -0.005
  foot_height: -1.5
  in_step: 1.0
  foot_slip: -0.05
  collision: -0.2
  fall: -30.0

observations:
  ang_vel: {history: 3}
  dof_pos: {history: 4}
  actions: {history: 4}
  height_scan: {groups: [critic]}

train:
  max_iterations: 600
  rollout_steps: 8
  minibatches: 4
  gamma: 0.97
  entropy_weight: 0.004
  actor_layers: [192, 96, 64]
  critic_layers: [192, 96, 64]
  initial_noise: 1.0

# Every robot tries to cross its tile once, on every kind and level alike.
play:
  num_envs: 3000
  episode_length: 600
  trials: {}
  task:
    terrain: {slope_up: 1, slope_down: 1, rough: 1, stairs_up: 1, stairs_down: 1, boxes: 1}
    curriculum: false
    crossing_share: 1.0
    crossing_speed: [0.7, 0.7]
    crossing_angle: 0.5
