/* kapre's STFT, Magnitude, mel bank and optional decibels, in integer arithmetic.
 *
 * A frame is 16 rows of any number of columns. Each column gets a 16-point DFT, and each bin is
 * then a sum along one row, so the size need not be a power of two. Samples carry 7 fraction bits.
 * No sum exceeds 2^22 times the window's area, which is at most 256, so nothing is rescaled.
 */
#ifndef STAPES_KAPRE_H
#define STAPES_KAPRE_H

#include "stapes_front_end_kernels.h"

#define KAPRE_ROWS 16
#define KAPRE_ONE (INT32_C(1) << 30)
#define KAPRE_BAND_BITS 42 /* a band's sum has this many fraction bits, where full scale is 1 */
#define KAPRE_STEPS_PER_DOUBLING 3156529 /* 10 log10(2) / 0.25, in Q18 */
#define KAPRE_ZERO_DB 72

typedef struct {
    const int32_t *cosines;    /* a turn and a quarter in fft_size steps a turn, in Q30 */
    const uint16_t *stretches; /* how many bins lie between each corner and the next, from bin 1 */
    const uint16_t *weights;   /* for each bin, in Q20: the rising triangle's, the falling one's */
    uint32_t fft_size, hop_samples, mel_bands;
    uint32_t multiplier, shift; /* from a band's sum to int8 steps; a multiplier of 0 means dB */
} stapes_kapre_config_t;

static inline int32_t kapre_round(int64_t q30) { return (int32_t)((q30 + KAPRE_ONE / 2) >> 30); }

/* Row r of `work` gets the real parts of each column's bin r, and row 16 - r the imaginary. */
static inline void kapre_columns(const stapes_kapre_config_t *config, const int16_t *frame,
                                 int32_t *work) {
    const int32_t *cosines = config->cosines, *minus_sines = cosines + config->fft_size / 4;
    uint32_t columns = config->fft_size / KAPRE_ROWS;
    for (uint32_t column = 0; column < columns; column++, work++) {
        int32_t x[KAPRE_ROWS];
        for (uint32_t row = 0, n = column; row < KAPRE_ROWS; row++, n += columns) {
            int32_t hann = KAPRE_ONE / 2 - cosines[n] / 2;
            x[row] = kapre_round((int64_t)(frame[n] * 128) * hann);
        }
        for (uint32_t bin = 0; bin <= KAPRE_ROWS / 2; bin++) {
            int64_t re = 0, im = 0;
            for (uint32_t row = 1; row < KAPRE_ROWS / 2; row++) {
                uint32_t turn = row * bin % KAPRE_ROWS * columns;
                re += (int64_t)(x[row] + x[KAPRE_ROWS - row]) * cosines[turn];
                im += (int64_t)(x[row] - x[KAPRE_ROWS - row]) * minus_sines[turn];
            }
            int32_t middle = bin % 2 ? -x[KAPRE_ROWS / 2] : x[KAPRE_ROWS / 2];
            work[bin * columns] = x[0] + middle + kapre_round(re);
            if (bin % (KAPRE_ROWS / 2)) work[(KAPRE_ROWS - bin) * columns] = kapre_round(im);
        }
    }
}

static inline uint32_t kapre_leading_zeros(uint64_t value) {
    uint32_t high = (uint32_t)(value >> 32);
    return (uint32_t)(high ? leading_zeros(high) : 32 + leading_zeros((uint32_t)value | 1));
}

/* To 15 bits: three steps of Newton's method on the top 32. */
static inline uint32_t kapre_root(uint64_t power) {
    uint32_t half_shift = kapre_leading_zeros(power) / 2;
    uint32_t top = (uint32_t)(power << 2 * half_shift >> 32), root = (top >> 17) + 32768;
    for (int step = 0; step < 3; step++) root = (root + top / root + 1) / 2;
    return (uint32_t)((((uint64_t)root << 16) + (UINT64_C(1) << half_shift >> 1)) >> half_shift);
}

static inline uint32_t kapre_magnitude(const stapes_kapre_config_t *config, const int32_t *work,
                                       uint32_t bin) {
    uint32_t size = config->fft_size, columns = size / KAPRE_ROWS, row = bin % KAPRE_ROWS;
    /* A column's upper bins are the conjugates of its lower ones, and two bins are real. */
    int32_t sign = row % (KAPRE_ROWS / 2) == 0 ? 0 : row < KAPRE_ROWS / 2 ? 1 : -1;
    if (sign < 0) row = KAPRE_ROWS - row;
    const int32_t *reals = work + row * columns;
    const int32_t *imaginaries = work + (KAPRE_ROWS - row) % KAPRE_ROWS * columns;
    int64_t re = 0, im = 0;
    for (uint32_t column = 0, turn = 0; column < columns; column++) {
        int32_t cosine = config->cosines[turn], minus_sine = config->cosines[turn + size / 4];
        int32_t a = reals[column], b = sign * imaginaries[column];
        re += (int64_t)a * cosine + (int64_t)-b * minus_sine;
        im += (int64_t)a * minus_sine + (int64_t)b * cosine;
        turn += bin;
        if (turn >= size) turn -= size;
    }
    int32_t x = kapre_round(re), y = kapre_round(im);
    return x || y ? kapre_root((uint64_t)((int64_t)x * x + (int64_t)y * y)) : 0;
}

static inline int8_t kapre_level(const stapes_kapre_config_t *config, uint64_t sum) {
    if (config->multiplier) {
        uint64_t steps = ((sum * config->multiplier >> (config->shift - 1)) + 1) >> 1;
        return (int8_t)(steps > 255 ? INT8_MAX : (int32_t)steps + INT8_MIN);
    }
    int32_t zeros = (int32_t)kapre_leading_zeros(sum);
    int32_t m = (int32_t)(sum << zeros >> 48) & 0x7FFF;
    int32_t log2_q15 = m + (63 - KAPRE_BAND_BITS - zeros) * 32768 +
                       (int32_t)((int64_t)m * (32768 - m) * LOG_BEND >> 32);
    int64_t steps_q33 = (int64_t)log2_q15 * KAPRE_STEPS_PER_DOUBLING + (INT64_C(1) << 32);
    int32_t steps = (int32_t)(steps_q33 >> 33) + KAPRE_ZERO_DB;
    return (int8_t)(steps < INT8_MIN ? INT8_MIN : steps); /* no band reaches the top */
}

static inline void kapre_frame(const stapes_kapre_config_t *config, const int16_t *frame,
                               int32_t *work, int8_t *bands) {
    const uint16_t *weights = config->weights;
    uint64_t risen = 0;
    kapre_columns(config, frame, work);
    for (uint32_t corner = 0, bin = 1; corner <= config->mel_bands; corner++) {
        uint64_t rising = 0, falling = 0;
        for (uint32_t left = config->stretches[corner]; left; left--, weights += 2) {
            uint64_t magnitude = kapre_magnitude(config, work, bin++);
            rising += magnitude * weights[0];
            falling += magnitude * weights[1];
        }
        if (corner) bands[corner - 1] = kapre_level(config, risen + falling);
        risen = rising;
    }
}

/* As stapes_front_end_push. */
static inline size_t stapes_kapre_push(const stapes_kapre_config_t *config,
                                       stapes_front_end_t *stream, int16_t *frame, uint32_t *work,
                                       const int16_t *pcm, size_t count, int8_t *bands) {
    uint32_t size = config->fft_size, hop = config->hop_samples;
    size_t written = 0;
    for (; count; count--, pcm++) {
        if (stream->to_skip) {
            stream->to_skip--;
            continue;
        }
        frame[stream->held++] = *pcm;
        if (stream->held < size) continue;
        kapre_frame(config, frame, (int32_t *)work, bands + written);
        written += config->mel_bands;
        for (stream->held = 0; stream->held + hop < size; stream->held++) {
            frame[stream->held] = frame[stream->held + hop];
        }
        stream->to_skip = hop > size ? hop - size : 0;
    }
    return written;
}

#endif
