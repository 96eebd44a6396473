rewards:
  ball_to_goal: 1.0
  score: 20.0
  collision: -0.05

observations:
  ball: {noise: 0.02}
  ball_vel: {noise: 0.1}
  goal: {noise: 0.02}

train:
  max_iterations: 600

play:
  trials: {}
