// Takes a bundle of rays through the tree of boxes that `mesh_trees.py` builds around a mesh's triangles.

namespace rays {

// Shortens `distance` for the rays that meet the mesh before it, and gives their `face`. Others keep theirs.
// The half of each box that is nearer to `viewpoint` comes first. Unlike the rays, that is the same for every width.
template <class Targets, class Piece>
RAYS_FUNCTION void meet_mesh(
    const Targets& targets, const Piece& piece, Vec start, Vec direction, const wp::vec3& viewpoint, Floats& distance,
    Ints& face
) {
    Vec inverse = reciprocal(direction);
    // The children of node n are 2 n and 2 n + 1. `path` is the same number with the nearer child always first.
    int node = 1, path = 1;
    do {
        const auto& box = targets.nodes.data[piece.first_node + node - 1];
        Span span = overlap(through_box(start, inverse, box.low, box.high), {Floats(0), distance});
        Mask inside = span.from <= span.to;
        if (any(inside) && node < piece.leaves) {
            node = 2 * node + (wp::dot(box.axis, viewpoint) > box.split);
            path = 2 * path;
            continue;
        }
        if (any(inside)) {
            int first = piece.first_face + (node - piece.leaves) * piece.leaf_faces;
            for (int index = first; index < first + piece.leaf_faces; index++) {
                const wp::vec3* rows = targets.faces.data + 4 * (long long)index;
                Vec corner = vec(rows[0]), edge = vec(rows[1]), other_edge = vec(rows[2]);
                Floats found = distance_to_triangle(corner, edge, other_edge, piece.growth, start, direction);
                Mask is_nearer = inside & (found >= 0.0f) & (found < distance);
                distance = is_nearer ? found : distance;
                face = is_nearer ? Ints(index) : face;
            }
        }
        while (path & 1) path >>= 1, node >>= 1;
        node ^= 1, path += 1;
    } while (path > 1);
}

}  // namespace rays
