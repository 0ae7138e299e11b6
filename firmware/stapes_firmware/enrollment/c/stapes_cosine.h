/* Private: the arithmetic of prototypes, in integers, with no division wider than 32 bits. */
#ifndef STAPES_COSINE_H
#define STAPES_COSINE_H

#include <stddef.h>
#include <stdint.h>

/* A direction has the length 1 << this, and so has the score of a cosine of 1. */
#define STAPES_UNIT_BITS 14

static inline uint32_t stapes_square_root(uint32_t square) {
    uint32_t root = 0;
    for (uint32_t bit = 1u << 15; bit; bit >>= 1) {
        if ((root | bit) * (root | bit) <= square) root |= bit;
    }
    return root;
}

/* `vector` is shorter than 2^31. One of zeros has no direction, and scores 0 against any other. */
static inline void stapes_direction(const int32_t *vector, size_t dims, int16_t *direction) {
    uint64_t energy = 0;
    for (size_t i = 0; i < dims; i++) energy += (uint64_t)((int64_t)vector[i] * vector[i]);
    if (!energy) energy = 1;
    /* With the energy between 2^30 and 2^32, its root and the reciprocal both have 16 good bits. */
    int shift = 32 - STAPES_UNIT_BITS;
    for (; energy >> 32; shift++) energy >>= 2;
    for (; !(energy >> 30); shift--) energy <<= 2;
    int32_t reciprocal = (int32_t)(UINT32_MAX / stapes_square_root((uint32_t)energy));
    int64_t half = (int64_t)1 << (shift - 1);
    for (size_t i = 0; i < dims; i++) {
        direction[i] = (int16_t)(((int64_t)vector[i] * reciprocal + half) >> shift);
    }
}

static inline void stapes_embedding_direction(const int8_t *embedding, int32_t zero_point,
                                              size_t dims, int32_t *scratch, int16_t *direction) {
    for (size_t i = 0; i < dims; i++) scratch[i] = embedding[i] - zero_point;
    stapes_direction(scratch, dims, direction);
}

/* A prototype is the sum of its examples' directions. That is exact, so their order is of no
 * account, and it points the same way as their mean. */
static inline void stapes_add_direction(int32_t *sum, const int16_t *direction, size_t dims) {
    for (size_t i = 0; i < dims; i++) sum[i] += direction[i];
}

static inline int16_t stapes_cosine(const int16_t *one, const int16_t *other, size_t dims) {
    const int32_t unit = (int32_t)1 << STAPES_UNIT_BITS;
    int32_t product = unit / 2;
    for (size_t i = 0; i < dims; i++) product += (int32_t)one[i] * other[i];
    product >>= STAPES_UNIT_BITS;
    return (int16_t)(product > unit ? unit : product < -unit ? -unit : product);
}

#endif
