sim: {dt: 0.005, decimation: 4}
env: {episode_length: 500, clip_actions: 6.0}

rewards:
  anchor_pos: 0.5
  anchor_turn: 0.5
  body_pos: 1.0
  body_turn: 1.0
  body_lin_vel: 1.0
  body_ang_vel: 1.0
  action_rate: -0.03
  joint_limits: -5.0

observations:
  clip_turn: {noise: 0.03, bias: 0.02}
  ang_vel: {noise: 0.2, bias: 0.02, delay: [0, 0.005]}
  gravity: {noise: 0.03, bias: 0.02, delay: [0, 0.005]}
  dof_error: {noise: 0.01, bias: 0.01}
  dof_vel: {noise: 0.5, delay: [0, 0.005]}
  lin_vel: {groups: [critic]}
  anchor_offset: {groups: [critic]}
  end_offsets: {groups: [critic]}
  lin_vel_error: {groups: [critic]}

randomize:
  friction: {set: [0.5, 1.25], together: true}
  mass: {scale: [0.9, 1.1]}
  payload: {parameter: mass, bodies: $root, scale: [1.0, 1.2]}
  com: {bodies: $root, add: [-0.02, 0.02]}
  stiffness: {scale: [0.9, 1.1], together: true}
  damping: {scale: [0.8, 1.2], together: true}
  motor_strength: {scale: [0.9, 1.1]}

train:
  max_iterations: 2500
  rollout_steps: 8
  epochs: 3
  minibatches: 4
  optimizer: muon
  entropy_weight: 0.002
  save_interval: 250
  gamma: 0.98
  gae_lambda: 0.92
  target_kl: 0.02
  actor_layers: [192, 96]
  critic_layers: [128, 64]
  activation: silu
  initial_noise: 0.5
  symmetry: false # a clip is not its own mirror image
  stagger_episodes: false # its starts are spread out anyway

# Each episode is a whole clip, and succeeds if it reaches the end.
play:
  num_envs: 256
  episode_length: 1000000
  task: {start: beginning, start_noise: 0.5, most_drift: 0.25, most_tilt: 0.8, delay_spread: 0.0, push_speed: 0.0}
