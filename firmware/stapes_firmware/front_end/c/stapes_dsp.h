/* The Cortex-M4's DSP instructions, each with a portable twin that gives the same bits.
 *
 * A pair is two int16 in a word. As a complex number, its low half is the real part.
 * The twins take integers to be two's complement, with an arithmetic right shift.
 */
#ifndef STAPES_DSP_H
#define STAPES_DSP_H

#include <stdint.h>

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline, unused))
#else
#define INLINE static inline
#endif

#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && \
    !defined(__ARM_BIG_ENDIAN) && !defined(STAPES_PORTABLE)
#define HAS_DSP 1
#define RETURN_OP2(instruction, twin) \
    uint32_t result; \
    __asm__(instruction : "=r"(result) : "r"(a), "r"(b)); \
    return result
#define RETURN_OP3(instruction, twin) \
    uint32_t result; \
    __asm__(instruction : "=r"(result) : "r"(a), "r"(b), "r"(sum)); \
    return result
#else
#define HAS_DSP 0
#define RETURN_OP2(instruction, twin) return twin
#define RETURN_OP3(instruction, twin) return twin
#endif

typedef uint32_t pair_t;

INLINE int32_t low(pair_t a) { return (int16_t)a; }
INLINE int32_t high(pair_t a) { return (int32_t)a >> 16; }
INLINE pair_t pair(int32_t a, int32_t b) { return ((pair_t)a & 0xFFFFu) | (pair_t)b << 16; }

/* The top halves of a and b. */
INLINE pair_t pair_of_tops(int32_t a, int32_t b) {
    RETURN_OP2("pkhtb %0, %2, %1, asr #16", (pair_t)a >> 16 | ((pair_t)b & 0xFFFF0000u));
}

INLINE pair_t add(pair_t a, pair_t b) {
    RETURN_OP2("sadd16 %0, %1, %2", pair(low(a) + low(b), high(a) + high(b)));
}

INLINE pair_t subtract(pair_t a, pair_t b) {
    RETURN_OP2("ssub16 %0, %1, %2", pair(low(a) - low(b), high(a) - high(b)));
}

/* (a + b) / 2 */
INLINE pair_t half_add(pair_t a, pair_t b) {
    RETURN_OP2("shadd16 %0, %1, %2", pair((low(a) + low(b)) >> 1, (high(a) + high(b)) >> 1));
}

/* (a - b) / 2 */
INLINE pair_t half_subtract(pair_t a, pair_t b) {
    RETURN_OP2("shsub16 %0, %1, %2", pair((low(a) - low(b)) >> 1, (high(a) - high(b)) >> 1));
}

/* (a + ib) / 2 */
INLINE pair_t half_add_i(pair_t a, pair_t b) {
    RETURN_OP2("shasx %0, %1, %2", pair((low(a) - high(b)) >> 1, (high(a) + low(b)) >> 1));
}

/* (a - ib) / 2 */
INLINE pair_t half_subtract_i(pair_t a, pair_t b) {
    RETURN_OP2("shsax %0, %1, %2", pair((low(a) + high(b)) >> 1, (high(a) - low(b)) >> 1));
}

/* The real and imaginary parts of ab, alone or added to a sum. */
INLINE int32_t real_product(pair_t a, pair_t b) {
    RETURN_OP2("smusd %0, %1, %2", low(a) * low(b) - high(a) * high(b));
}

INLINE int32_t imaginary_product(pair_t a, pair_t b) {
    RETURN_OP2("smuadx %0, %1, %2", low(a) * high(b) + high(a) * low(b));
}

INLINE int32_t add_real_product(int32_t sum, pair_t a, pair_t b) {
    RETURN_OP3("smlsd %0, %1, %2, %3", sum + real_product(a, b));
}

INLINE int32_t add_imaginary_product(int32_t sum, pair_t a, pair_t b) {
    RETURN_OP3("smladx %0, %1, %2, %3", sum + imaginary_product(a, b));
}

/* One half of a, times the int16 b. */
INLINE int32_t low_times(pair_t a, int32_t b) { RETURN_OP2("smulbb %0, %1, %2", low(a) * b); }
INLINE int32_t high_times(pair_t a, int32_t b) { RETURN_OP2("smultb %0, %1, %2", high(a) * b); }

/* sum + ab / 2^16, for an int16 b. */
INLINE int32_t add_fraction(int32_t sum, int32_t a, int32_t b) {
    RETURN_OP3("smlawb %0, %1, %2, %3", sum + (int32_t)((int64_t)a * b >> 16));
}

/* ab / 2^32, rounded, alone or added to a sum. */
INLINE int32_t top_product(int32_t a, int32_t b) {
    RETURN_OP2("smmulr %0, %1, %2", (int32_t)(((int64_t)a * b + 0x80000000) >> 32));
}

INLINE int32_t add_top_product(int32_t sum, int32_t a, int32_t b) {
    RETURN_OP3("smmlar %0, %1, %2, %3", sum + top_product(a, b));
}

/* For a value other than 0. */
INLINE int32_t leading_zeros(uint32_t value) {
#if defined(__GNUC__) && __SIZEOF_INT__ == 4
    return __builtin_clz(value);
#else
    int32_t count = 0;
    for (; !(value >> 31); value <<= 1) count++;
    return count;
#endif
}

#endif
