sim: {dt: 0.01, decimation: 2}
env: {num_envs: 4, episode_length: 10, compile: false} # each of the many variants would take a second to compile
rewards: {height: 2.0, effort: -0.5}
train: {rollout_steps: 4, epochs: 2, minibatches: 2, actor_layers: [8], critic_layers: [8]}
play: {num_envs: 6}
