env: {episode_length: 100}

task:
  action_scale: 0.4
  push_speed: 0.0
  command_standing: 1.0
  command_spinning: 0.0

rewards:
  rise: 100.0
  peak: 2.0
  posture: 2.0
  in_place: 1.0
  pose: -0.1
  action_rate: -0.005
  tilt: -3.0
  wobble: -0.01
  torque: -2.0e-5
  foot_slip: -0.05
  fall: -10.0
  track_lin_vel: null
  track_ang_vel: null
  bounce: null
  height: null
  in_step: null
  foot_height: null

observations:
  jump_so_far: {groups: [critic]}

train:
  max_iterations: 550
  gamma: 0.97
  initial_noise: 0.7

play:
  episode_length: 100
  trials: {}
  task: {command_standing: 1.0}
