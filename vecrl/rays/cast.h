// The nearest thing along each ray of a bundle, among one environment's pieces and the grounds.

namespace rays {

constexpr int GROUND = -1, NOTHING = -2;

struct Hit {
    Floats distance;
    Vec normal;
    Ints piece;  // or GROUND, or NOTHING
};

// Which rays may meet a ball before `farthest`, and how far they go before they can.
RAYS_FUNCTION Mask may_meet(Vec to_centre, Vec direction, float radius, Floats farthest, Floats& skipped) {
    Floats along = clamped(dot(to_centre, direction), Floats(0), farthest);
    Vec away = to_centre - direction * along;
    skipped = positive_part(along - 1.01f * radius);
    return (dot(away, away) <= 1.001f * radius * radius) & (farthest >= 0.0f);
}

RAYS_FUNCTION void take(Hit& hit, Mask is_nearer, Floats distance, Vec normal, int piece) {
    hit.distance = is_nearer ? distance : hit.distance;
    hit.normal = chosen(is_nearer, normal, hit.normal);
    hit.piece = is_nearer ? Ints(piece) : hit.piece;
}

template <class Targets>
RAYS_FUNCTION void meet_piece(
    const Targets& targets, int env, int index, Vec origin, Vec unit, const wp::vec3& viewpoint, Hit& hit
) {
    const auto& piece = targets.pieces.data[index];
    const wp::transform& pose = row_of(targets.poses, env)[index];
    const float scale = row_of(targets.scales, env)[index], shrink = 1.0f / scale;
    Floats skipped;
    Mask near = may_meet(vec(pose.p) - origin, unit, piece.reach * scale, hit.distance, skipped);
    if (!any(near)) return;

    // Starting beside the piece keeps a small one exact from far away. The ray is shrunk to the piece's own size.
    Rotation turn(pose.q.x, pose.q.y, pose.q.z, pose.q.w);
    Vec start = turn.inwards(origin - vec(pose.p) + unit * skipped) * Floats(shrink);
    Vec direction = turn.inwards(unit), normal;
    Floats distance;
    if (piece.kind == HULL) {
        wp::vec3 away = wp::mul(wp::sub(viewpoint, pose.p), shrink);
        wp::vec3 seen_from(wp::dot(turn.x, away), wp::dot(turn.y, away), wp::dot(turn.z, away));
        Ints face = Ints(-1);
        distance = near ? (hit.distance - skipped) * shrink : Floats(-1);
        meet_mesh(targets, piece, start, direction, seen_from, distance, face);
        near &= face >= 0;
        normal = gathered_vec(targets.faces.data + 3, larger(face, Ints(0)), 4);
    } else {
        distance = distance_to(piece.kind, piece.size, start, direction);
        normal = normal_at(piece.kind, piece.size, start + direction * distance);
    }
    distance = skipped + distance * scale;
    take(hit, near & (distance < hit.distance), distance, turn.outwards(normal), index);
}

// Directions are unit vectors. A ray that meets nothing has gone `farthest`, which is negative for an unused lane.
// `viewpoint` is about where the rays start.
template <class Targets>
RAYS_FUNCTION Hit cast(
    const Targets& targets, int env, Vec origin, Vec direction, Floats farthest, const wp::vec3& viewpoint
) {
    Hit hit = {farthest, -direction, Ints(NOTHING)};
    for (int index = 0; index < targets.planes.shape[0]; index++) {
        const float* plane = targets.planes.data[index].c;
        Vec normal = vec(plane[0], plane[1], plane[2]);
        Floats height = dot(origin, normal) - plane[3], descent = -dot(direction, normal);
        Mask is_nearer = (height >= 0.0f) & (descent > 0.0f) & (height < descent * hit.distance);
        take(hit, is_nearer, height / descent, normal, GROUND);
    }
    if (targets.grid.levels > 0) {
        Ints face = Ints(-1);
        Floats distance = hit.distance;
        meet_terrain(targets.grid, origin, direction, distance, face);
        take(hit, face >= 0, distance, gathered_vec(targets.grid.faces.data + 3, larger(face, Ints(0)), 4), GROUND);
    }
    for (int group = 0; group + 1 < targets.group_starts.shape[0]; group++) {
        const float* ball = row_of(targets.bounds, env)[group].c;
        Floats skipped, before = hit.distance;
        Mask near = may_meet(vec(ball[0], ball[1], ball[2]) - origin, direction, ball[3], before, skipped);
        if (!any(near)) continue;
        hit.distance = near ? before : Floats(-1);
        for (int index = targets.group_starts.data[group]; index < targets.group_starts.data[group + 1]; index++) {
            meet_piece(targets, env, index, origin, direction, viewpoint, hit);
        }
        hit.distance = near ? hit.distance : before;
    }
    return hit;
}

}  // namespace rays
