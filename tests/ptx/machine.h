// Runs the threads of a launch one after another, and stops at the first access that a card may get wrong.
// machine.py puts the enumerations in front of this.
namespace ptx {

using u64 = unsigned long long;
using i64 = long long;

constexpr u64 ALL = ~0ull;
constexpr u64 WINDOW = 1ull << 62;  // set in a generic address of local memory or of a parameter
constexpr int SEVERAL_READERS = 0x7fffffff;

// To copy bits that were never written is harmless, as with padding. So they are followed until they decide something.
struct Value { u64 bits, unwritten; };
struct Type { int kind, bits; };
struct Instruction {
    int operation;
    Type type, source;
    int mode, guard, guard_value, count, operands[6];
};
struct Region {
    u64 space, address, size;
    u64 pitch, row;  // of each `pitch` bytes, only the first `row` belong to it
    char* bytes;
    char* unwritten;  // or null, where no such bits may be stored
    int* users;  // of each global byte: 0, the thread that read it plus 1, the negative of that if it wrote, or several
};
struct Job {
    u64 start, blocks, block_dim, most_instructions, register_count, region_count;
    const Instruction* code;
    const Value* first_registers;
    Value* registers;
    const Region* regions;
    u64* runs;  // of each instruction
    u64 fault, instruction, thread, address;
};

inline u64 low_bits(u64 count) { return count >= 64 ? ALL : (1ull << count) - 1; }

inline u64 extended(u64 bits, Type type) {
    int spare = 64 - type.bits;
    return type.kind == SIGNED ? u64(i64(bits << spare) >> spare) : bits << spare >> spare;
}

inline Value read(Value value, Type type) { return {extended(value.bits, type), extended(value.unwritten, type)}; }

inline double as_double(u64 bits, Type type) {
    return type.bits == 32 ? __builtin_bit_cast(float, unsigned(bits)) : __builtin_bit_cast(double, bits);
}

// A card drops a NaN's payload.
inline u64 bits_of(float x) { return x != x ? 0x7fffffff : __builtin_bit_cast(unsigned, x); }
inline u64 bits_of(double x) { return __builtin_bit_cast(u64, x); }
inline float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }

template <class T> inline u64 on_floats(int operation, T a, T b, T c) {
    switch (operation) {
    case ADD: return bits_of(a + b);
    case SUB: return bits_of(a - b);
    case MUL: return bits_of(a * b);
    case FMA: return bits_of(fused(a, b, c));
    case DIV: return bits_of(a / b);
    case RCP: return bits_of(1 / a);  // for rcp.approx, one of the results that a card may give
    case SQRT: return bits_of(T(__builtin_sqrt(a)));
    case NEG: return bits_of(-a);
    case ABS: return bits_of(T(__builtin_fabs(a)));
    case MIN: return a == b ? bits_of(a) | bits_of(b) : bits_of(a < b || b != b ? a : b);  // -0 is less than 0
    case MAX: return a == b ? bits_of(a) & bits_of(b) : bits_of(a > b || b != b ? a : b);
    default: __builtin_trap();
    }
}

inline bool is_less(u64 a, u64 b, Type type) { return type.kind == SIGNED ? i64(a) < i64(b) : a < b; }

// Only `a` and `b` are cut to the instruction's type, since a wide `mad` adds a wider `c`.
inline u64 on_integers(const Instruction& now, u64 a, u64 b, u64 c, u64 d) {
    bool is_signed = now.type.kind == SIGNED;
    u64 shift = unsigned(b), field = low_bits(d & 255) << (c & 63);
    switch (now.operation) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL:
        if (now.mode != HI) return a * b;
        return is_signed ? u64(__int128(i64(a)) * i64(b) >> now.type.bits) : u64(__uint128_t(a) * b >> now.type.bits);
    case MAD: return a * b + c;
    case DIV: return b == 0 ? 0 : !is_signed ? a / b : b == ALL ? -a : u64(i64(a) / i64(b));
    case REM: return b == 0 ? 0 : !is_signed ? a % b : b == ALL ? 0 : u64(i64(a) % i64(b));
    case NEG: return -a;
    case ABS: return i64(a) < 0 ? -a : a;
    case MIN: return is_less(a, b, now.type) ? a : b;
    case MAX: return is_less(a, b, now.type) ? b : a;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case NOT: return ~a;
    case SHL: return shift < 64 ? a << shift : 0;
    case SHR: return is_signed ? u64(i64(a) >> (shift < 64 ? shift : 63)) : shift < 64 ? a >> shift : 0;
    case BFE: return c & 255 ? extended(a >> (b & 63), {now.type.kind, int(c & 255)}) : 0;
    case BFI: return (b & ~field) | (a << (c & 63) & field);
    default: __builtin_trap();
    }
}

inline u64 converted(const Instruction& now, u64 bits) {
    Type to = now.type, from = now.source;
    if (from.kind != FLOAT) {
        if (to.kind != FLOAT) return bits;
        if (to.bits == 32) return bits_of(from.kind == SIGNED ? float(i64(bits)) : float(bits));
        return bits_of(from.kind == SIGNED ? double(i64(bits)) : double(bits));
    }
    double x = as_double(bits, from);
    if (now.mode == RZI) x = __builtin_trunc(x);
    if (now.mode == RMI) x = __builtin_floor(x);
    if (now.mode == RPI) x = __builtin_ceil(x);
    if (now.mode == RNI) x = __builtin_rint(x);
    if (now.mode == SAT) x = x > 1 ? 1 : x > 0 ? x : 0;
    if (to.kind == FLOAT) return to.bits == 32 ? bits_of(float(x)) : bits_of(x);
    // Unlike an x86, a card saturates, and makes 0 of a NaN.
    u64 most = low_bits(to.bits - (to.kind == SIGNED)), least = to.kind == SIGNED ? ~most : 0;
    return x != x ? 0 : x >= double(most) ? most : x <= double(i64(least)) ? least : x < 0 ? u64(i64(x)) : u64(x);
}

inline u64 compared(const Instruction& now, u64 a, u64 b) {
    if (now.type.kind != FLOAT) return now.mode >> (is_less(a, b, now.type) ? 0 : a == b ? 1 : 2) & 1;
    double x = as_double(a, now.type), y = as_double(b, now.type);
    return now.mode >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3) & 1;
}

template <class T, class Bits> inline Value float_arithmetic(int operation, Value a, Value b, Value c) {
    auto number = [](Value value) { return __builtin_bit_cast(T, Bits(value.bits)); };
    u64 unwritten = Bits(a.unwritten | b.unwritten | c.unwritten) ? ALL : 0;
    return {on_floats(operation, number(a), number(b), number(c)), unwritten};
}

inline Value computed(const Instruction& now, const Value* registers) {
    const int* operands = now.operands;
    if (now.type.kind == FLOAT && now.operation <= MAX) {
        Value a = registers[operands[1]], b = registers[operands[2]], c = registers[operands[3]];
        if (now.type.bits == 32) return float_arithmetic<float, unsigned>(now.operation, a, b, c);
        return float_arithmetic<double, u64>(now.operation, a, b, c);
    }
    Value a = read(registers[operands[1]], now.source), b = read(registers[operands[2]], now.source);
    Value c = registers[operands[3]];
    u64 unwritten = a.unwritten | b.unwritten | c.unwritten ? ALL : 0;
    switch (now.operation) {
    case MOV: return a;
    case CVTA: return {a.bits ^ WINDOW, unwritten};
    case SELP: return c.unwritten & 1 ? Value{0, ALL} : c.bits & 1 ? a : b;
    case SETP: return {compared(now, a.bits, b.bits), unwritten};
    case CVT:
        if (now.type.kind != FLOAT && now.source.kind != FLOAT) return read(a, now.type);
        return {converted(now, a.bits), unwritten};
    // The compiler evaluates both sides of a condition, also where the first decides it.
    case AND: unwritten = (a.unwritten | b.unwritten) & (a.bits | a.unwritten) & (b.bits | b.unwritten); break;
    case OR: unwritten = (a.unwritten | b.unwritten) & (~a.bits | a.unwritten) & (~b.bits | b.unwritten); break;
    case DIV:
    case REM: unwritten |= b.bits == 0 ? ALL : 0;  // PTX leaves the result open
    }
    return {on_integers(now, a.bits, b.bits, c.bits, registers[operands[4]].bits), unwritten};
}

inline bool is_shared(int* users, u64 size, int thread, bool stores) {
    for (int* user = users; user < users + size; user++) {
        bool is_mine = *user == 0 || *user == thread || *user == -thread;
        if (!is_mine && (stores || *user < 0)) return true;
        *user = !is_mine ? SEVERAL_READERS : stores || *user < 0 ? -thread : thread;
    }
    return false;
}

// The operands are a base, an offset, and the items of a vector.
template <int BYTES> inline int access(Job& job, const Instruction& now) {
    Value base = job.registers[now.operands[0]];
    u64 address = job.address = base.bits + job.registers[now.operands[1]].bits;
    u64 index = (address & ~WINDOW) >> 40, items = now.count - 2, size = items * BYTES;
    if (base.unwritten) return UNWRITTEN_ADDRESS;
    if (index == 0 || index >= job.region_count) return WILD_ADDRESS;
    const Region& region = job.regions[index];
    bool needs_window = now.mode == GENERIC && region.space != GLOBAL, stores = now.operation == ST;
    if ((now.mode != GENERIC && now.mode != region.space) || needs_window != bool(address & WINDOW)) return WRONG_SPACE;
    if (address & (size - 1)) return MISALIGNED;
    u64 at = (address & ~WINDOW) - region.address;
    if (at >= region.size || at + size > region.size) return OUTSIDE;
    if (region.pitch && at % region.pitch + size > region.row) return OUTSIDE;
    if (region.users && is_shared(region.users + at, size, job.thread + 1, stores)) return RACE;
    for (u64 item = 0; item < items; item++, at += BYTES) {
        Value& value = job.registers[now.operands[2 + item]];
        if (stores) {
            if (region.unwritten) __builtin_memcpy(region.unwritten + at, &value.unwritten, BYTES);
            else if (value.unwritten & low_bits(8 * BYTES)) return UNWRITTEN_RESULT;
            __builtin_memcpy(region.bytes + at, &value.bits, BYTES);
        } else {
            Value loaded = {0, 0};
            __builtin_memcpy(&loaded.bits, region.bytes + at, BYTES);
            if (region.unwritten) __builtin_memcpy(&loaded.unwritten, region.unwritten + at, BYTES);
            value = read(loaded, now.type);
        }
    }
    return NO_FAULT;
}

__attribute__((flatten)) inline int run_thread(Job& job) {
    Value* registers = job.registers;
    __builtin_memcpy(registers, job.first_registers, job.register_count * sizeof(Value));
    // In the order of SPECIAL_REGISTERS.
    registers[1].bits = job.thread % job.block_dim;
    registers[2].bits = job.block_dim;
    registers[3].bits = job.thread / job.block_dim;
    registers[4].bits = job.blocks;
    u64 next = job.start, returns[64], depth = 0;
    for (u64 left = job.most_instructions; left > 0; left--) {
        const Instruction& now = job.code[job.instruction = next++];
        if (registers[now.guard].unwritten & 1) return UNWRITTEN_BRANCH;
        if ((registers[now.guard].bits & 1) != now.guard_value) continue;
        job.runs[job.instruction]++;
        int first = now.operands[0], bits = now.type.bits, fault;
        switch (now.operation) {
        case LD:
        case ST:
            if (bits >= 32) fault = bits == 32 ? access<4>(job, now) : access<8>(job, now);
            else fault = bits == 16 ? access<2>(job, now) : access<1>(job, now);
            if (fault) return fault;
            break;
        case CALL:
            if (depth == 64) return ENDLESS;
            returns[depth++] = next;
            [[fallthrough]];
        case BRA: next = first; break;
        case RET:
            if (depth == 0) return NO_FAULT;
            next = returns[--depth];
            break;
        case COPY: {
            const Region &to = job.regions[first], &from = job.regions[now.operands[1]];
            if (to.size != from.size) return OUTSIDE;
            __builtin_memcpy(to.bytes, from.bytes, to.size);
            __builtin_memcpy(to.unwritten, from.unwritten, to.size);
            break;
        }
        case FORGET: __builtin_memset(job.regions[first].unwritten, 255, job.regions[first].size); break;
        default: registers[first] = computed(now, registers);
        }
    }
    return ENDLESS;
}

inline void run(Job& job) {
    for (job.thread = 0; job.thread < job.blocks * job.block_dim; job.thread++)
        if ((job.fault = run_thread(job))) return;
}

}  // namespace ptx
