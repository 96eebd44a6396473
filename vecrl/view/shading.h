// Makes a picture: a draft of every fourth pixel, and then more rays wherever it is not smooth.
//
// Every device has a thread for each point of the draft. One in `LANES` does a whole tile, which is a bundle of them.

namespace rays {

constexpr int TILE_WIDTH = LANES < 4 ? 1 : 4, TILE_HEIGHT = LANES / TILE_WIDTH;
// Summed over the colours. Below the first a pixel is interpolated, and above the second it gets four rays.
constexpr float SMOOTH_CONTRAST = 0.05f, EDGE_CONTRAST = 0.35f;

RAYS_FUNCTION Vec blend(Vec a, Vec b, Floats share) { return a * (1.0f - share) + b * share; }

// The mean of a square wave of plus and minus one over `blur` around `place`, from its integral.
RAYS_FUNCTION Floats stripe(Floats place, Floats blur) {
    Floats width = blur * (1 / SQUARE) + 1e-3f, start = 0.5f * (place * (1 / SQUARE) - 0.5f * width);
    Floats end = start + 0.5f * width;
    return 2.0f * (magnitude(start - rounded_down(start) - 0.5f) - magnitude(end - rounded_down(end) - 0.5f)) / width;
}

// Averaged over the pixel's footprint, so that far squares do not flicker.
RAYS_FUNCTION Vec chequer(Vec per_column, Vec per_row, Vec point, Vec normal, Vec ray, Floats reach) {
    Vec slide = ray * (1.0f / smaller(dot(ray, normal), Floats(-1e-4f)));
    Vec across = per_column - slide * dot(per_column, normal), down = per_row - slide * dot(per_row, normal);
    Vec blur = (magnitude(across) + magnitude(down)) * reach;
    Vec inside = point - normal * Floats(0.01f);  // a wall often stands on the border between two squares
    Floats paleness = 0.5f + 0.5f * stripe(inside.x, blur.x) * stripe(inside.y, blur.y);
    return blend(vec(0.42f, 0.47f, 0.53f), vec(0.56f, 0.6f, 0.65f), paleness);
}

RAYS_FUNCTION Floats to_the_fortieth(Floats x) {
    Floats square = x * x, fifth = square * square * x, tenth = fifth * fifth, twentieth = tenth * tenth;
    return twentieth * twentieth;
}

// Colours are linear here, and their square roots go into the picture.
template <class Canvas> RAYS_FUNCTION Vec shade(const Canvas& canvas, Floats column, Floats row) {
    const wp::vec3* camera = canvas.camera.data;
    Vec sun = vec(SUN_X, SUN_Y, SUN_Z), ray = vec(camera[1]) + vec(camera[2]) * column + vec(camera[3]) * row;
    Floats shortening = 1.0f / root(dot(ray, ray)), sunlight;
    Vec direction = ray * shortening, point, normal;

    // First to the surface and then to the sun, in a loop so that `cast` is compiled once.
    Hit hit;
    Vec origin = vec(camera[0]), along = direction;
    Floats farthest = Floats(canvas.depth);
    _Pragma("nounroll") for (int pass = 0; pass < 2 && any(farthest > 0.0f); pass++) {
        Hit found = cast(canvas.targets, 0, origin, along, farthest, camera[0]);
        if (pass) {
            sunlight = found.piece == NOTHING ? sunlight : Floats(0);
            break;
        }
        hit = found;
        normal = chosen(dot(hit.normal, direction) > 0.0f, -hit.normal, hit.normal);
        point = origin + direction * hit.distance;
        sunlight = positive_part(dot(normal, sun));
        origin = point + normal * (3e-4f * (1.0f + hit.distance)), along = sun;
        farthest = ((hit.piece != NOTHING) & (sunlight > 0.0f)) ? farthest : Floats(-1);
    }

    Floats light = 0.3f + 0.12f * normal.z - 0.14f * dot(normal, direction) + 0.62f * sunlight;
    Vec lit = chequer(vec(camera[2]), vec(camera[3]), point, normal, ray, hit.distance * shortening) * light;
    if (any(hit.piece >= 0)) {
        Floats gloss = 0.25f * sunlight * to_the_fortieth(larger(dot(normal, unit(sun - direction)), Floats(0.2f)));
        Vec own = gathered_vec(canvas.colours.data, larger(hit.piece, Ints(0)));
        lit = chosen(hit.piece >= 0, own * light + Vec{gloss, gloss, gloss}, lit);
    }
    Vec horizon = vec(0.72f, 0.79f, 0.87f), zenith = vec(0.22f, 0.4f, 0.72f);
    Vec sky = blend(horizon, zenith, clamped(2.0f * direction.z, Floats(0), Floats(1)));
    Floats clearness = 1.0f - hit.distance / canvas.depth;
    Vec colour = chosen(hit.piece == NOTHING, sky, blend(sky, lit, clearness * clearness * (3.0f - 2.0f * clearness)));
    return {root(colour.x), root(colour.y), root(colour.z)};
}

// The first point of a thread's tile. Threads go block by block, each of 4 by 4.
template <class Canvas>
RAYS_FUNCTION void find_tile(const Canvas& canvas, const int* blocks, int thread, int& top, int& left) {
    int block = blocks[thread / 16], across = canvas.draft.shape[2] / 4;
    top = block / across * 4 + thread % 16 / 4, left = block % across * 4 + thread % 4;
}

template <class Canvas> RAYS_FUNCTION float* in_draft(const Canvas& canvas, int channel, int row, int column) {
    return row_of(canvas.draft, channel) + row * canvas.draft.shape[2] + column;
}

template <class Canvas> RAYS_FUNCTION void draft(const Canvas& canvas, const int* blocks, int thread) {
    if (thread % LANES) return;
    int top, left;
    find_tile(canvas, blocks, thread, top, left);
    Ints lanes = lane_numbers();
    Ints columns = left + lanes % TILE_WIDTH, rows = top + lanes / TILE_WIDTH;
    Vec colour = shade(canvas, as_floats(2 * columns) + 0.5f, as_floats(2 * rows) + 0.5f);
    EACH_LANE(lane) {
        int row = top + lane / TILE_WIDTH, column = left + lane % TILE_WIDTH;
        *in_draft(canvas, 0, row, column) = IN_LANE(colour.x, lane);
        *in_draft(canvas, 1, row, column) = IN_LANE(colour.y, lane);
        *in_draft(canvas, 2, row, column) = IN_LANE(colour.z, lane);
    }
}

// Each lane has the square of four pixels whose first is its point of the draft.
template <class Canvas> RAYS_FUNCTION void finish(const Canvas& canvas, const int* blocks, int thread) {
    if (thread % LANES) return;
    int top, left, height = canvas.picture.shape[0], width = canvas.picture.shape[1];
    find_tile(canvas, blocks, thread, top, left);
    if (2 * top >= height || 2 * left >= width) return;

    Floats blends[3][4], contrast = Floats(0);
    UNROLLED for (int channel = 0; channel < 3; channel++) {
        Floats a, b, c, d;
        EACH_LANE(lane) {
            const float* above = in_draft(canvas, channel, top + lane / TILE_WIDTH, left + lane % TILE_WIDTH);
            const float* below = above + canvas.draft.shape[2];
            IN_LANE(a, lane) = above[0], IN_LANE(b, lane) = above[1];
            IN_LANE(c, lane) = below[0], IN_LANE(d, lane) = below[1];
        }
        contrast += larger(larger(a, b), larger(c, d)) - smaller(smaller(a, b), smaller(c, d));
        blends[channel][0] = a, blends[channel][1] = 0.5f * (a + b), blends[channel][2] = 0.5f * (a + c);
        blends[channel][3] = 0.25f * (a + b + c + d);
    }

    // The further rays of all the squares are listed, so that bundles are full. One is 32 lane + 8 pixel + its place
    // in the pixel: one of four at an edge, or else the middle.
    constexpr int MIDDLE = 4;
    int samples[16 * LANES];
    float sums[3][4][LANES] = {};
    int count = 0;
    for (int lane = 0; lane < LANES && any(contrast > SMOOTH_CONTRAST); lane++) {
        if (IN_LANE(contrast, lane) > EDGE_CONTRAST) {
            for (int k = 0; k < 16; k++) samples[count++] = 32 * lane + 8 * (k / 4) + k % 4;
        } else if (IN_LANE(contrast, lane) > SMOOTH_CONTRAST) {
            for (int pixel = 1; pixel < 4; pixel++) samples[count++] = 32 * lane + 8 * pixel + MIDDLE;
        }
    }
    for (int first = 0; first < count; first += LANES) {
        Ints sample = loaded<Ints>(samples + first, count - first), square = sample >> 5, place = sample & 7;
        // The four lie on a turned square, so that each has a row and a column of its own.
        Floats sign = (place & 2) == 0 ? Floats(0.125f) : Floats(-0.125f);
        Floats right = place == MIDDLE ? Floats(0) : ((place & 1) == 0 ? sign : -3.0f * sign);
        Floats down = place == MIDDLE ? Floats(0) : ((place & 1) == 0 ? 3.0f * sign : sign);
        Floats column = as_floats(2 * (left + square % TILE_WIDTH) + (sample >> 3 & 1)) + 0.5f + right;
        Floats row = as_floats(2 * (top + square / TILE_WIDTH) + (sample >> 4 & 1)) + 0.5f + down;
        Vec colour = shade(canvas, column, row) * (place == MIDDLE ? Floats(1) : Floats(0.25f));
        for (int lane = 0; lane < LANES && first + lane < count; lane++) {
            int code = samples[first + lane], pixel = code >> 3 & 3;
            sums[0][pixel][code >> 5] += IN_LANE(colour.x, lane);
            sums[1][pixel][code >> 5] += IN_LANE(colour.y, lane);
            sums[2][pixel][code >> 5] += IN_LANE(colour.z, lane);
        }
    }

    UNROLLED for (int pixel = 0; pixel < 4; pixel++) {
        Mask is_cast = contrast > (pixel ? SMOOTH_CONTRAST : EDGE_CONTRAST);  // the draft has the first one's middle
        Ints levels[3];
        UNROLLED for (int channel = 0; channel < 3; channel++) {
            Floats value = is_cast ? loaded<Floats>(sums[channel][pixel], LANES) : blends[channel][pixel];
            levels[channel] = truncated(255.0f * clamped(value, Floats(0), Floats(1)) + 0.5f);
        }
        for (int lane = 0; lane < LANES; lane++) {
            int row = 2 * (top + lane / TILE_WIDTH) + pixel / 2, column = 2 * (left + lane % TILE_WIDTH) + pixel % 2;
            if (row >= height || column >= width) continue;
            auto& out = row_of(canvas.picture, row)[column];
            UNROLLED for (int channel = 0; channel < 3; channel++) out.c[channel] = IN_LANE(levels[channel], lane);
        }
    }
}

}  // namespace rays
