// A range sensor's readings.

namespace rays {

// From 0 to 1, as `env/random.py` draws it: by a hash with the constants of Wellons's lowbias32.
RAYS_FUNCTION Floats uniform(int key, Ints places) {
    Bits x = CONVERTED(places, Bits) + unsigned(key);
    x = (x ^ (x >> 16)) * 0x7FEB352Du;
    x = (x ^ (x >> 15)) * 0x846CA68Bu;
    return as_floats(CONVERTED((x ^ (x >> 16)) & 0xFFFFFFu, Ints)) * (1.0f / (1 << 24));
}

template <class Targets, class Sensor>
RAYS_FUNCTION void measure_bundle(const Targets& targets, const Sensor& sensor, float* readings, int env, int ray) {
    int count = sensor.shares.shape[0] - ray;
    Floats pattern[6], share = loaded<Floats>(sensor.shares.data + ray, count);
    UNROLLED for (int row = 0; row < 6; row++) pattern[row] = loaded<Floats>(row_of(sensor.pattern, row) + ray, count);
    const float* mount = row_of(sensor.mounts, env);
    wp::vec3 position(mount[0], mount[1], mount[2]);
    Rotation turn(mount[3], mount[4], mount[5], mount[6]);
    Vec origin = vec(position) + turn.outwards({pattern[0], pattern[1], pattern[2]});
    Vec direction = turn.outwards({pattern[3], pattern[4], pattern[5]});
    Floats farthest = sensor.max_range / share;
    Floats distance = cast(targets, env, origin, direction, farthest, position).distance;
    Floats reading = distance * share;
    if (sensor.noise > 0) {
        Ints places = loaded<Ints>(sensor.places.data + ray, count);
        reading += 2 * sensor.noise * uniform(sensor.keys.data[env], places) - sensor.noise;
    }
    reading = clamped(reading, Floats(sensor.min_range), Floats(sensor.max_range));
    store(readings + ray, count, distance < farthest ? reading : Floats(sensor.max_range));
}

// Every device has a thread for each ray of each environment. One in `LANES` casts the bundles that start among the
// next `LANES` rays. A bundle never spans two environments.
template <class Targets, class Sensor>
RAYS_FUNCTION void measure(
    const Targets& targets, const Sensor& sensor, const wp::array_t<float>& readings, int thread
) {
    if (thread % LANES) return;
    int rays = sensor.shares.shape[0], env = thread / rays, ray = (thread - env * rays + LANES - 1) / LANES * LANES;
    for (;; ray += LANES) {
        if (ray >= rays) env++, ray = 0;
        if (env >= readings.shape[0] || env * rays + ray - thread >= LANES) return;
        if (sensor.due.data[env]) measure_bundle(targets, sensor, row_of(readings, env), env, ray);
    }
}

}  // namespace rays
