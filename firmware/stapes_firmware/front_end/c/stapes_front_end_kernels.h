/* The front end's inner loops. Two sets give the same bits: plain C, which defines them, and
 * assembly for cores with the Cortex-M4's DSP instructions. Not for applications. */
#ifndef STAPES_FRONT_END_KERNELS_H
#define STAPES_FRONT_END_KERNELS_H

#if defined(__ARM_FEATURE_DSP) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && \
    defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN) && !defined(STAPES_PORTABLE)
#define USE_ASSEMBLY 1
#else
#define USE_ASSEMBLY 0
#endif

#define WINDOW_BITS 14
/* The length of the last pass's twiddles. Its bins' parts are at most 0.65 of the largest sample,
 * and 0.65 * 2^15 * 4 * LAST_ONE is just under 2^31. */
#define LAST_ONE 24576
#define ROOT_HALF_LESS_ONE (-19195) /* Q16 */

/* log2(1 + m) is m + 0.346 m (1 - m), to within 0.03 dB. */
#define LOG_BEND 45351          /* Q17 */
#define STEPS_PER_DOUBLING 1541 /* 20 log10(2) steps of 0.5 dB, in Q8 */
#define LEVEL_BITS 23

/* How far below the clip's loudest value `peak` puts its floor. */
#define FLOOR_DB 64

#ifndef __ASSEMBLER__
#include "stapes_front_end.h"

/* For a value other than 0. */
static inline int32_t leading_zeros(uint32_t value) {
#if defined(__GNUC__) && __SIZEOF_INT__ == 4
    return __builtin_clz(value);
#else
    int32_t count = 0;
    for (; !(value >> 31); value <<= 1) count++;
    return count;
#endif
}

/* `to` may overlap `from` if it is lower. Returns the OR of all (sample XOR sample << 1), less
 * its lowest bit, whose leading zeros as 16 bits are the shift that every sample has room for. */
uint32_t stapes_copy_samples(int16_t *to, const int16_t *from, size_t count);

/* Sums the powers, which start at the config's `first_bin`, into bands, and writes their logarithms.
 * `top_level` is the level of a power of 2^31, in steps with LEVEL_BITS fraction bits. */
void stapes_mel_levels(const uint32_t *powers, const uint32_t *slopes, int32_t top_level,
                       int8_t *bands, size_t band_count);

/* Spreads the FLOOR_DB below the largest value over int8. Silence stays at the floor. */
void stapes_spread_below_peak(int8_t *values, size_t count);
#endif

#endif
