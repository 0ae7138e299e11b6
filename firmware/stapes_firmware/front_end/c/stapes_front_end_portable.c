/* The front end's inner loops in plain C, for two's complement with an arithmetic right shift.
 *
 * The spectrum comes from a radix-4 FFT of real input, decimated in time.
 *
 * Between passes the frame is S interleaved subsequences, each with its own short spectrum.
 * Real input makes half of a spectrum redundant, so only the other half is kept: word
 * [slot * S + s] is one bin of subsequence s. Slot 0 holds the two real bins, DC and Nyquist.
 * A pass merges four subsequences into one, in place, and slot t becomes slots 4t to 4t + 3.
 * A slot at f cycles a sample becomes (f + j) / 4, so each has one set of twiddles.
 *
 * Every pass takes means, not sums. DC and Nyquist are then no larger than the largest sample,
 * and other bins no larger than 0.71 of it, so nothing overflows. Rounding hurts most at the end,
 * and the last pass therefore keeps 32 bits.
 */
#include "stapes_front_end_kernels.h"

#if !USE_ASSEMBLY

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

/* Two int16 in a word. As a complex number, the low half is the real part. */
typedef uint32_t pair_t;

typedef struct {
    int32_t re, im;
} wide_t;

/* The DC and Nyquist bins of one subsequence. */
typedef struct {
    int32_t dc, nyquist;
} ends_t;

INLINE int32_t low(pair_t a) { return (int16_t)a; }
INLINE int32_t high(pair_t a) { return (int32_t)a >> 16; }
INLINE pair_t pair(int32_t a, int32_t b) { return ((pair_t)a & 0xFFFFu) | (pair_t)b << 16; }
INLINE pair_t pair_of_tops(int32_t a, int32_t b) { return pair(a >> 16, b >> 16); }

INLINE wide_t wide(int32_t re, int32_t im) {
    wide_t value = {re, im};
    return value;
}

INLINE wide_t widen(pair_t a, int32_t one) { return wide(low(a) * one, high(a) * one); }
INLINE pair_t narrow(wide_t a) { return pair_of_tops(a.re, a.im); }
INLINE pair_t halve(wide_t a) { return pair(a.re >> 1, a.im >> 1); }
INLINE wide_t add(wide_t a, wide_t b) { return wide(a.re + b.re, a.im + b.im); }
INLINE wide_t subtract(wide_t a, wide_t b) { return wide(a.re - b.re, a.im - b.im); }
INLINE wide_t times_i(wide_t a) { return wide(-a.im, a.re); }

INLINE wide_t product(pair_t a, pair_t b) {
    return wide(low(a) * low(b) - high(a) * high(b), low(a) * high(b) + high(a) * low(b));
}

INLINE uint32_t top_of_square(int32_t a) { return (uint32_t)(((int64_t)a * a + 0x80000000) >> 32); }
INLINE uint32_t power(wide_t a) { return top_of_square(a.re) + top_of_square(a.im); }

INLINE int32_t over_root_two(int32_t a) {
    return a + (int32_t)((int64_t)a * ROOT_HALF_LESS_ONE >> 16);
}

INLINE ends_t widen_ends(pair_t a, int32_t one) {
    ends_t ends = {low(a) * one, high(a) * one};
    return ends;
}

/* The bins at 1/4, 1/8 and 5/8 cycles a sample that four subsequences' real bins give. */
INLINE void bins_from_ends(ends_t a, ends_t b, ends_t c, ends_t d, wide_t bins[3]) {
    int32_t re = over_root_two(b.nyquist - d.nyquist), im = over_root_two(b.nyquist + d.nyquist);
    bins[0] = wide(a.dc - c.dc, b.dc - d.dc);
    bins[1] = wide(a.nyquist + re, c.nyquist + im);
    bins[2] = wide(a.nyquist - re, c.nyquist - im);
}

INLINE void merge_ends(ends_t a, ends_t b, ends_t c, ends_t d, pair_t *out, size_t stride) {
    wide_t bins[3];
    bins_from_ends(a, b, c, d, bins);
    out[0] = pair_of_tops((a.dc + c.dc) + (b.dc + d.dc), (a.dc + c.dc) - (b.dc + d.dc));
    out[stride] = narrow(bins[0]);
    out[2 * stride] = narrow(bins[1]);
    out[3 * stride] = narrow(bins[2]);
}

/* The spectrum of two samples half a frame apart, whose Hann weights add up to one. */
INLINE ends_t window_two(const int16_t *sample, size_t size, int32_t weight, int32_t gain) {
    int32_t early = sample[0] * weight * gain;
    int32_t late = sample[size / 2] * ((1 << WINDOW_BITS) - weight) * gain;
    ends_t ends = {early + late, early - late};
    return ends;
}

/* Windows the frame and makes spectra of `length` samples: 4 or 8. */
INLINE void first_pass(const pair_t *restrict window, const int16_t *restrict samples,
                       int32_t shift, pair_t *restrict x, size_t size, size_t length) {
    size_t stride = size / length;
    int32_t gain = (int32_t)(8 / length) << shift;
    for (size_t s = 0; s < stride; s++) {
        ends_t a = window_two(samples + s, size, low(window[s]), gain);
        ends_t c = window_two(samples + s + size / 4, size, high(window[s]), gain);
        if (length == 4) {
            x[s] = pair_of_tops(a.dc + c.dc, a.dc - c.dc);
            x[s + stride] = pair_of_tops(a.nyquist, c.nyquist);
        } else {
            size_t t = s + stride;
            ends_t b = window_two(samples + t, size, low(window[t]), gain);
            ends_t d = window_two(samples + t + size / 4, size, high(window[t]), gain);
            merge_ends(a, b, c, d, x + s, stride);
        }
    }
}

/* The DFT of four values. */
INLINE void butterfly(wide_t a, wide_t b, wide_t c, wide_t d, wide_t out[4]) {
    out[0] = add(add(a, c), add(b, d));
    out[1] = add(subtract(a, c), times_i(subtract(b, d)));
    out[2] = subtract(add(a, c), add(b, d));
    out[3] = subtract(subtract(a, c), times_i(subtract(b, d)));
}

/* a * twiddle / 2, rounded. */
INLINE wide_t half_turn(pair_t a, pair_t twiddle) {
    wide_t turned = product(a, twiddle);
    return wide((turned.re + 0x8000) >> 16, (turned.im + 0x8000) >> 16);
}

/* Leaves `stride` subsequences. */
INLINE void middle_pass(const pair_t *restrict twiddles, pair_t *restrict x, size_t size,
                        size_t stride) {
    for (size_t s = 0; s < stride; s++) {
        merge_ends(widen_ends(x[s], 1 << 14), widen_ends(x[s + stride], 1 << 14),
                   widen_ends(x[s + 2 * stride], 1 << 14), widen_ends(x[s + 3 * stride], 1 << 14),
                   x + s, stride);
    }
    for (size_t slot = 1; slot < size / (8 * stride); slot++, twiddles += 3) {
        x += 4 * stride;
        for (size_t s = 0; s < stride; s++) {
            /* This half is rounded up, because the next is rounded down. */
            wide_t out[4], a = wide((low(x[s]) + 1) >> 1, (high(x[s]) + 1) >> 1);
            butterfly(a, half_turn(x[s + stride], twiddles[0]),
                      half_turn(x[s + 2 * stride], twiddles[1]),
                      half_turn(x[s + 3 * stride], twiddles[2]), out);
            for (size_t j = 0; j < 4; j++) x[s + j * stride] = halve(out[j]);
        }
    }
}

INLINE void last_butterfly(const uint32_t *last_slots, const pair_t *x, size_t slot,
                           wide_t out[4]) {
    const pair_t *in = x + 4 * slot, *twiddles = last_slots + 4 * (slot - 1);
    butterfly(widen(in[0], LAST_ONE), product(in[1], twiddles[0]), product(in[2], twiddles[1]),
              product(in[3], twiddles[2]), out);
}

/* Bin 1 of the frame less its mean. Under a Hann window the mean reaches no higher bin. */
INLINE wide_t first_bin_without_dc(const uint32_t *last_slots, const pair_t *x, size_t size) {
    wide_t out[4];
    last_butterfly(last_slots, x, size / 16, out);
    return add(out[0], wide((low(x[0]) + low(x[1]) + low(x[2]) + low(x[3])) * (LAST_ONE / 2), 0));
}

INLINE void last_pass(const uint32_t *restrict last_slots, const pair_t *restrict x,
                      uint32_t *restrict powers, size_t size) {
    wide_t out[4];
    for (size_t slot = 1; slot < size / 8; slot++) {
        size_t bin = last_slots[4 * slot - 1];
        last_butterfly(last_slots, x, slot, out);
        powers[bin] = power(out[0]);
        powers[size / 4 + bin] = power(out[1]);
        /* Bins past Nyquist have the power of their mirror images. */
        powers[size / 2 - bin] = power(out[2]);
        powers[size / 4 - bin] = power(out[3]);
    }
    bins_from_ends(widen_ends(x[0], LAST_ONE), widen_ends(x[1], LAST_ONE),
                   widen_ends(x[2], LAST_ONE), widen_ends(x[3], LAST_ONE), out);
    powers[size / 4] = power(out[0]);
    powers[size / 8] = power(out[1]);
    powers[3 * size / 8] = power(out[2]);
    powers[1] = power(first_bin_without_dc(last_slots, x, size));
}

INLINE void spectrum(const stapes_fft_tables_t *tables, const int16_t *samples, int32_t shift,
                     uint32_t *work, size_t size) {
    first_pass(tables->window, samples, shift, work, size, size == 128 || size == 512 ? 8 : 4);
    if (size >= 1024) middle_pass(tables->twiddles, work, size, 64);
    if (size >= 256) middle_pass(tables->twiddles, work, size, 16);
    middle_pass(tables->twiddles, work, size, 4);
    last_pass(tables->last_slots, work, work + size / 2, size);
}

#define DEFINE_SPECTRUM(size) \
    void stapes_spectrum_##size(const stapes_fft_tables_t *tables, const int16_t *samples, \
                                int32_t shift, uint32_t *work) { \
        spectrum(tables, samples, shift, work, size); \
    }

DEFINE_SPECTRUM(128)
DEFINE_SPECTRUM(256)
DEFINE_SPECTRUM(512)
DEFINE_SPECTRUM(1024)

/* The power has 32 fraction bits and is under 2^31. Under 1 it is rounding noise, and reads as
 * that much more than 1. */
INLINE int8_t level(uint64_t band_power, int32_t top_level) {
    int32_t zeros = leading_zeros((uint32_t)(band_power >> 32) | 1);
    int32_t m = (int32_t)(band_power << zeros >> 48) & 0x7FFF;
    int32_t log2_q15 = m - zeros * 32768 + (int32_t)((int64_t)m * (32768 - m) * LOG_BEND >> 32);
    int32_t steps = (top_level + log2_q15 * STEPS_PER_DOUBLING) >> LEVEL_BITS;
    return (int8_t)(steps < INT8_MIN ? INT8_MIN : steps > INT8_MAX ? INT8_MAX : steps);
}

/* Between two corners one triangle rises and the one before it falls, and their weights add up
 * to one. So each bin is multiplied once, and the stretch ends where its weight overflows. */
void stapes_mel_levels(const uint32_t *powers, const uint32_t *slopes, int32_t top_level,
                       int8_t *bands, size_t band_count) {
    uint64_t risen = 0;
    for (size_t i = 0; i <= band_count; i++, slopes += 2) {
        uint64_t rising = 0, total = 0;
        for (uint64_t weight = slopes[0]; slopes[1] && weight <= UINT32_MAX; weight += slopes[1]) {
            total += *powers;
            rising += (uint64_t)*powers++ * (uint32_t)weight;
        }
        if (i) bands[i - 1] = level(risen + (total << 32) - rising, top_level);
        risen = rising;
    }
}

uint32_t stapes_copy_samples(int16_t *to, const int16_t *from, size_t count) {
    uint16_t changes = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = (uint16_t)from[i];
        to[i] = from[i];
        changes |= (uint16_t)(bits ^ bits << 1);
    }
    return changes & 0xFFFEu;
}

void stapes_spread_below_peak(int8_t *values, size_t count) {
    int8_t peak = INT8_MIN;
    for (size_t i = 0; i < count; i++) peak = values[i] > peak ? values[i] : peak;
    if (peak == INT8_MIN) return;
    for (size_t i = 0; i < count; i++) {
        int32_t value = 128 - (peak - values[i]) * 128 / FLOOR_DB;
        values[i] = (int8_t)(value < INT8_MIN ? INT8_MIN : value > INT8_MAX ? INT8_MAX : value);
    }
}

#endif
