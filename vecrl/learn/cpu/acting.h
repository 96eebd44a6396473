// `Acting`: a chunk of environments goes from what the task returned, through the rollout's rows, to its actions.

namespace learner {

struct Flags {
    bool* data;
    Index stride;
};

// The task's own tensors. Before the first step there are only observations.
struct Outcome {
    Table actor_observations, critic_observations, final_critic_observations, rewards;
    Flags terminated, truncated;
};

// The arrays of `Rollout`.
struct Rollout {
    float *actor_observations, *critic_observations, *final_critic_observations;
    float *means, *actions, *log_probabilities, *rewards;
    bool *terminated, *truncated;
};

// A share is a chunk.
struct Act {
    Claims claims;
    Network actor;
    Scaling scaling;
    Outcome outcome;
    Rollout rollout;
    Index envs, critic_size, step, acts;
    float* log_std;
    Matrix stds;     // for each worker: the standard deviations, and their inverses
    Matrix actions;  // for the task, with the environment last

    void run(Index worker, Index share) const {
        const Index first = share * CHUNK_ROWS, rows = chunk_rows(first, envs), sample = step * envs + first;
        const Index size = actor.layers[0].inputs;
        const Matrix seen = {rollout.actor_observations + sample * size, size};
        copy(outcome.actor_observations.from(first), rows, size, seen);
        copy(outcome.critic_observations.from(first), rows, critic_size,
             {rollout.critic_observations + sample * critic_size, critic_size});
        for (Index env = first; step > 0 && env < first + rows; ++env) store_end(env, (step - 1) * envs + env);
        if (!acts) return;
        Scaling(scaling).apply(seen, rows, size, actor.layers[0].x.from(worker * CHUNK_ROWS));
        forward(actor, worker, rows, false);
        sample_actions(worker, sample, rows);
        const Index count = actor.last().outputs;
        copy(Matrix{rollout.actions + sample * count, count}.transposed(), count, rows, {actions.data + first, actions.stride});
    }

    void store_end(Index env, Index sample) const {
        rollout.rewards[sample] = outcome.rewards(env, 0);
        const bool terminated = rollout.terminated[sample] = outcome.terminated.data[env * outcome.terminated.stride];
        const bool truncated = rollout.truncated[sample] = outcome.truncated.data[env * outcome.truncated.stride];
        if (terminated || truncated)
            copy(outcome.final_critic_observations.from(env), 1, critic_size,
                 {rollout.final_critic_observations + sample * critic_size, 0});
    }

    void sample_actions(Index worker, Index first, Index rows) const {
        const Index count = actor.last().outputs;
        float *__restrict std = stds.row(worker), *__restrict inverse_std = std + count, log_std_sum = 0;
        for (Index i = 0; i < count; ++i)
            std[i] = expf(log_std[i]), inverse_std[i] = expf(-log_std[i]), log_std_sum += log_std[i];
        for (Index row = 0; row < rows; ++row) {
            const float* outputs = actor.output(worker, row);
            float* __restrict means = rollout.means + (first + row) * count;
            float* __restrict taken = rollout.actions + (first + row) * count;
            float squares = 0;
            SHORT_LOOP for (Index i = 0; i < count; ++i) {
                means[i] = outputs[i];
                taken[i] = outputs[i] + std[i] * taken[i];
                const float z_score = (taken[i] - outputs[i]) * inverse_std[i];
                squares += z_score * z_score;
            }
            rollout.log_probabilities[first + row] = -0.5f * squares - log_std_sum;
        }
    }
};

}  // namespace learner
