// Marches rays over the physics' own grid of triangles. Each skips the blocks of cells that lie wholly below it.

namespace rays {

constexpr float TERRAIN_GROWTH = 2e-4f;  // cells
constexpr float PLANE_MARGIN = 2e-3f;    // cells; a ray that stays farther from a triangle's plane cannot meet it
constexpr int FIRST_LEVEL = 3;
constexpr int SHARED_CELLS = 3;

// One of the grid's two axes, as the rays see it.
struct Course {
    Floats start, direction, inverse;
    Ints cell;

    RAYS_FUNCTION Mask is_forwards() const { return inverse > 0.0f; }

    RAYS_FUNCTION Floats leaves_block_at(Ints width) const {
        return (as_floats((cell & -width) + (is_forwards() ? width : Ints(0))) - start) * inverse;
    }

    RAYS_FUNCTION Ints beyond_block(Ints width) const { return (cell & -width) + (is_forwards() ? width : Ints(-1)); }

    // Never one behind `cell`, whatever the rounding, so that the march ends.
    RAYS_FUNCTION Ints within_block(Floats t, Ints width) const {
        Ints low = is_forwards() ? cell : cell & -width, high = is_forwards() ? cell | (width - 1) : cell;
        return truncated(clamped(start + t * direction, as_floats(low), as_floats(high)));
    }
};

// Tests each active ray against the triangles of its own cell. It is in there for the span `visit`.
template <class Grid>
RAYS_FUNCTION void search_cells(
    const Grid& grid, Ints cell, Mask active, Vec start, Vec direction, Span visit, Floats& distance, Ints& face
) {
    Vec here = start + direction * visit.from, onwards = direction * (visit.to - visit.from);
    auto test = [&](Mask wanted, Ints own, Vec a, Vec b, Vec c, Vec normal) {
        Floats before = dot(here - a, normal), after = before + dot(onwards, normal);
        wanted &= (smaller(before, after) < PLANE_MARGIN) & (larger(before, after) > -PLANE_MARGIN);
        if (!any(wanted)) return;
        Floats found = visit.from + distance_to_triangle(a, b - a, c - a, TERRAIN_GROWTH, here, direction);
        Mask is_nearer = wanted & (found >= 0.0f) & (found < distance);
        distance = is_nearer ? found : distance;
        face = is_nearer ? own : face;
    };
    // The rays of a picture mostly share a cell or two, whose triangles need no gathering.
    for (int turn = 0; turn < SHARED_CELLS && any(active); turn++) {
        int shared = largest(active ? cell : Ints(0));
        Mask there = active & (cell == shared);
        if (LANES > 1 && 4 * count_of(there) < count_of(active)) break;
        for (int entry = grid.face_starts.data[shared]; entry < grid.face_starts.data[shared + 1]; entry++) {
            int own = grid.face_ids.data[entry];
            const wp::vec3* corners = grid.faces.data + 4 * (long long)own;
            test(there, Ints(own), vec(corners[0]), vec(corners[1]), vec(corners[2]), vec(corners[3]));
        }
        active &= !there;
    }
#ifndef __CUDACC__
    if (!any(active)) return;
    Ints entry = gathered<Ints>(grid.face_starts.data, cell);
    Ints last = active ? gathered<Ints>(grid.face_starts.data + 1, cell) : Ints(0);
    for (; any(entry < last); entry += 1) {
        Ints own = gathered<Ints>(grid.face_ids.data, entry < last ? entry : Ints(0));
        Floats a[4], b[4], c[4];
        gather_fours(grid.faces.data->c, own, 12, a);
        gather_fours(grid.faces.data->c + 4, own, 12, b);
        gather_fours(grid.faces.data->c + 8, own, 12, c);
        test(entry < last, own, {a[0], a[1], a[2]}, {a[3], b[0], b[1]}, {b[2], b[3], c[0]}, {c[1], c[2], c[3]});
    }
#endif
}

// Shortens `distance` for the rays that meet the terrain before it, and gives their `face`. Others keep theirs.
template <class Grid>
RAYS_FUNCTION void meet_terrain(const Grid& grid, Vec origin, Vec unit, Floats& distance, Ints& face) {
    int rows = grid.size.c[0], columns = grid.size.c[1];
    // Lengths are in cells, but distances along the rays stay in metres.
    Vec start = (origin - vec(grid.origin)) * Floats(grid.scale), direction = unit * Floats(grid.scale);
    Vec inverse = reciprocal(direction);
    Span span = through_box(start, inverse, wp::vec3(0, 0, grid.bottom), wp::vec3(rows, columns, grid.top));
    Floats t = positive_part(span.from), end = smaller(span.to, distance);
    Mask active = (t <= end) & (dot(start, direction) * 0.0f == 0.0f);  // the second leaves out NaN and infinity
    if (!any(active)) return;

    Course x = {start.x, direction.x, inverse.x}, y = {start.y, direction.y, inverse.y};
    x.cell = truncated(clamped(start.x + t * direction.x, Floats(0), Floats(rows - 1)));
    y.cell = truncated(clamped(start.y + t * direction.y, Floats(0), Floats(columns - 1)));
    Mask falls = inverse.z < 0.0f, searched = Mask(0);
    Ints level = Ints(smaller(FIRST_LEVEL, grid.levels - 1));
    do {
        // Each ray goes on until it stands in a cell whose top it does not clear.
        for (Mask moving = active; any(moving); searched = Mask(0)) {
            Ints width = Ints(1) << level;
            Ints row = 2 * (rows - (Ints(rows) >> level)) + level + (x.cell >> level);  // see `first_row`
            Floats top = gathered<Floats>(grid.tops.data, row * columns + (y.cell >> level));
            Floats by_x = x.leaves_block_at(width), by_y = y.leaves_block_at(width);
            Floats leaves = smaller(smaller(by_x, by_y), end);
            Mask is_clear = searched | (start.z + direction.z * (falls ? leaves : t) > top);
            moving &= is_clear | (level > 0);

            Floats reached = is_clear ? leaves : (falls ? (top - start.z) * inverse.z : t);
            t = moving ? larger(reached, t) : t;
            Mask crosses_x = is_clear & (by_x < by_y), crosses_y = is_clear & !(by_x < by_y);
            Ints i = crosses_x ? x.beyond_block(width) : x.within_block(t, width);
            Ints j = crosses_y ? y.beyond_block(width) : y.within_block(t, width);
            Mask left_parent = ((i ^ x.cell) | (j ^ y.cell)) >= 2 * width;
            Mask rises = (!searched) & (left_parent | !falls);
            Ints next_level = is_clear ? (rises ? smaller(level + 1, Ints(grid.levels - 1)) : level) : level - 1;
            Mask is_out = (is_clear & (leaves >= end)) | (i < 0) | (j < 0) | (i >= rows) | (j >= columns);
            active &= !(moving & is_out);
            moving &= active;
            x.cell = moving ? i : x.cell, y.cell = moving ? j : y.cell, level = moving ? next_level : level;
        }

        Floats leaves = smaller(x.leaves_block_at(Ints(1)), y.leaves_block_at(Ints(1)));
        Span visit = {t, smaller(leaves, end)};
        search_cells(grid, x.cell * columns + y.cell, active, start, direction, visit, distance, face);
        end = smaller(end, distance);
        active &= leaves < end;
        searched = active;
    } while (any(active));
}

}  // namespace rays
