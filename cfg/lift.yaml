env: {episode_length: 130}
task: {control: ik, goal_radius: 0.03}
rewards: {goal: 4.0, press: -0.3, reach: 1.0, tilt: -1.0, square: 0.2, fingers: 0.3, grip: 0.5, lift: 1.0}

randomize:
  cube_mass: {parameter: mass, actor: cube, scale: [0.6, 1.5]}
  friction: {actor: cube, set: [0.6, 1.2]}

train:
  max_iterations: 400
  gamma: 0.96
  gae_lambda: 0.9
  entropy_weight: 0.01
  actor_layers: [96, 64]
  critic_layers: [96, 64]

play:
  task: {goal_radius: 0.03}
