"""What every step does for every environment, each as one Warp kernel where torch would need dozens of calls."""

import warp as wp

from vecrl.physics.compiler import configure

configure(__name__)

LARGEST = 1e15  # of a term; squares of larger ones would overflow the normalisers
SCALE, ADD, SET = range(3)
UNIT = 2.0**-24


@wp.func
def mix(value: int) -> int:
    """A 32-bit hash with the constants of Wellons's lowbias32."""
    x = wp.uint32(value)
    x = (x ^ (x >> wp.uint32(16))) * wp.uint32(0x7FEB352D)
    x = (x ^ (x >> wp.uint32(15))) * wp.uint32(-0x7B935975)
    return int(x ^ (x >> wp.uint32(16)))


@wp.func
def random_bits(key: int, place: int) -> int:
    return mix(int(wp.uint32(key) + wp.uint32(place)))


@wp.func
def uniform(key: int, place: int, low: float, span: float) -> float:
    return low + span * (float(random_bits(key, place) & 0xFFFFFF) * UNIT)


@wp.kernel
def find_keys(first: int, env_keys: wp.array[int], counters: wp.array[int], keys: wp.array[int]) -> None:
    env = first + wp.tid()
    keys[env] = mix(env_keys[env] ^ mix(counters[env]))


@wp.kernel
def draw_bits(first: int, keys: wp.array[int], places: wp.array[int], mask: int, out: wp.array2d[int]) -> None:
    env = first + wp.tid()
    for column in range(places.shape[0]):
        out[env, column] = random_bits(keys[env], places[column]) & mask


@wp.kernel
def randomize(
    first: int,
    chosen: wp.array[bool],
    keys: wp.array[int],
    drawn_keys: wp.array[int],
    rows: wp.array[int],
    nominal: wp.array2d[float],
    changes: wp.array2d[int],  # row, operation and place of each
    ranges: wp.array2d[float],  # low and span
    table: wp.array2d[float],
) -> None:
    env = first + wp.tid()
    if not chosen[env]:
        return
    drawn_keys[env] = keys[env]
    for index in range(rows.shape[0]):
        table[rows[index], env] = nominal[index, env]
    for index in range(changes.shape[0]):
        row = changes[index, 0]
        value = uniform(keys[env], changes[index, 2], ranges[index, 0], ranges[index, 1])
        if changes[index, 1] == SCALE:
            value = table[row, env] * value
        elif changes[index, 1] == ADD:
            value = table[row, env] + value
        table[row, env] = value


@wp.kernel
def assemble(
    first: int,
    terms: wp.array2d[float],  # a row for each number of each term
    keys: wp.array[int],
    places: wp.array[int],  # of each row's noise
    slots: wp.array2d[int],  # first row, size and history of each
    factors: wp.array2d[float],  # scale and noise
    ages: int,
    forgotten: wp.array[bool],
    group: wp.array2d[float],
    unsound: wp.array[bool],
) -> None:
    """Writes the newest frame of each slot of a group, after moving the others back if it `ages`."""
    env = first + wp.tid()
    out = group[env]
    key = keys[env]
    start = int(0)
    bad = bool(False)
    for slot in range(slots.shape[0]):
        row = slots[slot, 0]
        size = slots[slot, 1]
        end = start + size * slots[slot, 2]
        if forgotten[env]:
            for column in range(start + size, end):
                out[column] = 0.0
        elif ages != 0:
            for column in range(end - 1, start + size - 1, -1):
                older = out[column - size]
                out[column] = older
                if not wp.abs(older) < LARGEST:
                    bad = True
        scale = factors[slot, 0]
        noise = factors[slot, 1]
        for index in range(size):
            value = terms[row + index, env]
            if noise != 0.0:
                value = value + uniform(key, places[row + index], -noise, 2.0 * noise)
            value = value * scale
            out[start + index] = value
            if not wp.abs(value) < LARGEST:
                bad = True
        start = end
    unsound[env] = bad
