/* Framing, the mel bank, the logarithm and the clip's normalisation. */
#include "stapes_front_end.h"

#include "stapes_dsp.h"

#define EDGE_BITS 6
#define LARGEST_SHIFT 13
/* How far below the clip's loudest value `peak` puts its floor. */
#define FLOOR_DB 64

/* Levels are in 2^-16 steps of 0.5 dB. */
#define LEVEL_OF_DOUBLING 394566 /* 20 log10(2) */
/* A full-scale sine's bin has the power 9 * 2^26, which is 175.62 steps and must come out as 115.
 * Half a step is added, to round. */
#define LEVEL_OF_ONE (-3940054)

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Copies upwards in memory order, and returns a word whose top bit in either half is the highest
 * in which any sample differs from its own sign. */
static uint32_t copy_samples(int16_t *to, const int16_t *from, size_t count) {
    uint32_t changes = 0;
#if HAS_DSP
    for (const int16_t *end = from + (count & ~(size_t)7); from != end; from += 8, to += 8) {
        pair_t a, b, c, d;
        __builtin_memcpy(&a, from, 4);
        __builtin_memcpy(&b, from + 2, 4);
        __builtin_memcpy(&c, from + 4, 4);
        __builtin_memcpy(&d, from + 6, 4);
        __builtin_memcpy(to, &a, 4);
        __builtin_memcpy(to + 2, &b, 4);
        __builtin_memcpy(to + 4, &c, 4);
        __builtin_memcpy(to + 6, &d, 4);
        changes |= (a ^ a << 1) | (b ^ b << 1) | (c ^ c << 1) | (d ^ d << 1);
    }
    count &= 7;
#endif
    uint16_t rest = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t sample = (uint16_t)from[i];
        to[i] = from[i];
        rest |= (uint16_t)(sample ^ sample << 1);
    }
    return changes | rest;
}

/* The int8 level of a power with 32 fraction bits, which is at least 1/4. */
INLINE int8_t level(uint64_t power, int32_t level_of_one) {
    uint32_t whole = (uint32_t)(power >> 32);
    int32_t zeros = leading_zeros(whole << 1 | 1); /* the power is under 2^31 */
    uint32_t top = whole << 1 << zeros | (uint32_t)power >> (31 - zeros);
    /* log2(1 + m) is m + 0.346 m (1 - m), to within 0.03 dB. */
    int32_t m = (int32_t)(top >> 16) - 32768;
    int32_t log2_q15 = (30 - zeros) * 32768 + m + (int32_t)((m * (32768 - m) >> 15) * 11338 >> 15);
    int32_t steps = ((int32_t)((int64_t)log2_q15 * LEVEL_OF_DOUBLING >> 15) + level_of_one) >> 16;
    return (int8_t)(steps < -128 ? -128 : steps > 127 ? 127 : steps);
}

/* Between two edges one triangle rises and the one before it falls, and their weights add up to
 * one. So each bin is read once and multiplied once, and weights need no table. */
INLINE void mel_levels(const uint32_t *powers, const uint16_t *edges, size_t count, int32_t shift,
                       int8_t *bands) {
    int32_t level_of_one = LEVEL_OF_ONE - 2 * shift * LEVEL_OF_DOUBLING;
    uint32_t edge = edges[0], bin = (edge + (1 << EDGE_BITS) - 1) >> EDGE_BITS;
    uint64_t risen = 0;
    for (size_t i = 0; i <= count; i++) {
        uint32_t next_edge = edges[i + 1];
        uint32_t end = (next_edge + (1 << EDGE_BITS) - 1) >> EDGE_BITS;
        uint32_t slope = UINT32_MAX / (next_edge - edge);
        uint32_t weight = ((bin << EDGE_BITS) - edge) * slope, total = 0;
        uint64_t rising = 0;
        for (; bin != end; bin++, weight += slope << EDGE_BITS) {
            total += powers[bin];
            rising += (uint64_t)powers[bin] * weight;
        }
        /* The added half is what rounding may have taken from a band that reads zero. */
        if (i) *bands++ = level(risen + ((uint64_t)total << 32 | 1u << 31) - rising, level_of_one);
        risen = rising;
        edge = next_edge;
    }
}

size_t stapes_front_end_push(const stapes_front_end_config_t *config, stapes_front_end_t *stream,
                             int16_t *frame, uint32_t *work, const int16_t *pcm, size_t count,
                             int8_t *bands) {
    uint32_t size = config->fft_size, hop = config->hop_samples;
    for (size_t written = 0;; written += config->mel_bands) {
        size_t skipped = smaller(count, stream->to_skip);
        size_t copied = smaller(count - skipped, size - stream->held);
        stream->changes |= copy_samples(frame + stream->held, pcm + skipped, copied);
        stream->to_skip -= (uint32_t)skipped;
        stream->held += (uint32_t)copied;
        pcm += skipped + copied;
        count -= skipped + copied;
        if (stream->held < size) return written;

        /* Each frame is scaled up to fill int16, so a quiet one is as exact as a loud one. */
        int32_t shift =
            leading_zeros(stream->changes | stream->changes << 16 | 1u << (31 - LARGEST_SHIFT));
        config->spectrum(&config->tables, frame, shift, work);
        mel_levels(work, config->mel_edges, config->mel_bands, shift, bands + written);

        stream->held = hop < size ? size - hop : 0;
        stream->to_skip = hop < size ? 0 : hop - size;
        stream->changes = copy_samples(frame, frame + size - stream->held, stream->held);
    }
}

void stapes_normalize_peak(int8_t *values, size_t frames, size_t bands) {
    size_t count = frames * bands;
    int8_t peak = INT8_MIN;
    for (size_t i = 0; i < count; i++) peak = values[i] > peak ? values[i] : peak;
    if (peak == INT8_MIN) return; /* silence stays at the floor */
    for (size_t i = 0; i < count; i++) {
        int32_t value = 128 - (peak - values[i]) * 128 / FLOOR_DB;
        values[i] = (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value);
    }
}

void stapes_normalize_band_mean(int8_t *values, size_t frames, size_t bands) {
    stapes_normalize_peak(values, frames, bands);
    size_t count = frames * bands;
    for (size_t band = 0; band < bands; band++) {
        uint32_t sum = (uint32_t)(128 * frames + frames / 2);
        for (size_t i = band; i < count; i += bands) sum += (uint32_t)values[i];
        int32_t mean = (int32_t)(sum / frames) - 128;
        /* Halved, since a value can be the whole range away from the mean, on either side. */
        for (size_t i = band; i < count; i += bands) values[i] = (int8_t)((values[i] - mean) >> 1);
    }
}
