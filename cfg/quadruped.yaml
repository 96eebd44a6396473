sim: {dt: 0.005, decimation: 4}
env: {episode_length: 1000, clip_actions: 6.0}

rewards:
  track_lin_vel: 3.0
  track_ang_vel: 1.5
  bounce: -1.0
  wobble: -0.03
  tilt: -5.0
  height: -2.0
  pose: -0.05
  torque: -1.0e-4
  action_rate: -0.01
  in_step: 2.0
  foot_height: -2.0
  foot_slip: -0.4
  collision: -0.5
  fall: -50.0

observations:
  ang_vel: {noise: 0.2, bias: 0.02, delay: [0, 0.005], history: 2}
  gravity: {noise: 0.05, bias: 0.02, delay: [0, 0.005]}
  dof_pos: {noise: 0.01, bias: 0.01, history: 2}
  dof_vel: {noise: 1.0, delay: [0, 0.005]}
  actions: {history: 2}
  lin_vel: {groups: [critic]}
  height: {groups: [critic]}
  feet_touching: {groups: [critic]}

randomize:
  friction: {set: [0.5, 1.25], together: true}
  mass: {scale: [0.9, 1.1]}
  payload: {parameter: mass, bodies: $root, scale: [1.0, 1.2]}
  com: {bodies: $root, add: [-0.02, 0.02]}
  stiffness: {scale: [0.9, 1.1], together: true}
  damping: {scale: [0.8, 1.2], together: true}
  motor_strength: {scale: [0.9, 1.1]}

train:
  max_iterations: 550
  rollout_steps: 4 # for the same samples, more and smaller updates learn faster
  epochs: 3
  minibatches: 2
  optimizer: muon
  entropy_weight: 0.003
  save_interval: 250
  gamma: 0.95
  gae_lambda: 0.9
  target_kl: 0.02
  actor_layers: [96, 64]
  critic_layers: [96, 64]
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
    command_standing: 0.0
    command_spinning: 0.0
    start_noise: 0.1
    delay_spread: 0.0
    push_speed: 0.0
  # Each gives the robot a second to take up its command, and measures for ten.
  trials:
    standing:
      seconds: 11
      task: {command_forward: [0, 0], command_sideways: [0, 0], command_turning: [0, 0], command_period: 11}
      metrics: [standing_steps, standing_drift]
    straight:
      seconds: 11
      task: {command_forward: [0.8, 0.8], command_sideways: [0, 0], command_turning: [0, 0], command_period: 11}
      metrics: [veer, load_imbalance, landing_speed]

with_sac:
  train:
    max_iterations: 500
    learning_rate: 4.0e-3
    sac:
      action_range: 2.0 # wider actions only throw the robot over
      buffer_steps: 300 # steps from before it had a gait hold it back
      warmup_steps: 40
      return_steps: 2
      initial_temperature: 0.05
