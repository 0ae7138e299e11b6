/* The power spectrum of a Hann-windowed frame: a radix-4 FFT of real input, decimated in time.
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
#include "stapes_dsp.h"
#include "stapes_front_end.h"

#define WINDOW_ONE 16384
/* The length of the last pass's twiddles. Its bins' parts are at most 0.65 of the largest sample,
 * and 0.65 * 2^15 * 4 * LAST_ONE is just under 2^31. */
#define LAST_ONE 24576

typedef struct {
    int32_t re, im;
} wide_t;

/* The DC and Nyquist bins of one subsequence. */
typedef struct {
    int32_t dc, nyquist;
} ends_t;

INLINE pair_t narrow(wide_t a) { return pair_of_tops(a.re, a.im); }

INLINE uint32_t power(int32_t re, int32_t im) {
    return (uint32_t)add_top_product(top_product(re, re), im, im);
}

INLINE int32_t over_root_two(int32_t a) { return add_fraction(a, a, -19195); }

INLINE ends_t widen_ends(pair_t a, int32_t one) {
    ends_t ends = {low_times(a, one), high_times(a, one)};
    return ends;
}

/* The bins at 1/4, 1/8 and 5/8 cycles a sample that four subsequences' real bins give. */
INLINE void bins_from_ends(ends_t a, ends_t b, ends_t c, ends_t d, wide_t bins[3]) {
    int32_t re = over_root_two(b.nyquist - d.nyquist), im = over_root_two(b.nyquist + d.nyquist);
    bins[0].re = a.dc - c.dc;
    bins[0].im = b.dc - d.dc;
    bins[1].re = a.nyquist + re;
    bins[1].im = c.nyquist + im;
    bins[2].re = a.nyquist - re;
    bins[2].im = c.nyquist - im;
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
INLINE ends_t window_two(const int16_t *sample, size_t size, int32_t weight, int32_t one) {
    int32_t early = sample[0] * weight;
    int32_t sum = early + sample[size / 2] * (one - weight);
    ends_t ends = {sum, 2 * early - sum};
    return ends;
}

/* Windows the frame and makes spectra of 4 samples. */
INLINE void first_pass_of_4(const pair_t *restrict window, const int16_t *restrict samples,
                            int32_t shift, pair_t *restrict out, size_t size) {
    int32_t gain = 2 << shift, one = WINDOW_ONE * gain;
    for (const pair_t *end = out + size / 4; out != end; out++, samples++, window++) {
        ends_t a = window_two(samples, size, low_times(*window, gain), one);
        ends_t b = window_two(samples + size / 4, size, high_times(*window, gain), one);
        out[0] = pair_of_tops(a.dc + b.dc, a.dc - b.dc);
        out[size / 4] = pair_of_tops(a.nyquist, b.nyquist);
    }
}

/* Windows the frame and makes spectra of 8 samples. */
INLINE void first_pass_of_8(const pair_t *restrict window, const int16_t *restrict samples,
                            int32_t shift, pair_t *restrict out, size_t size) {
    int32_t gain = 1 << shift, one = WINDOW_ONE * gain;
    size_t eighth = size / 8;
    for (const pair_t *end = out + eighth; out != end; out++, samples++, window++) {
        ends_t a = window_two(samples, size, low_times(window[0], gain), one);
        ends_t c = window_two(samples + 2 * eighth, size, high_times(window[0], gain), one);
        ends_t b = window_two(samples + eighth, size, low_times(window[eighth], gain), one);
        ends_t d = window_two(samples + 3 * eighth, size, high_times(window[eighth], gain), one);
        merge_ends(a, b, c, d, out, eighth);
    }
}

/* a * twiddle / 2, rounded. */
INLINE pair_t half_turned(pair_t a, pair_t twiddle) {
    return pair_of_tops(add_real_product(0x8000, a, twiddle),
                        add_imaginary_product(0x8000, a, twiddle));
}

/* Leaves `stride` subsequences. */
INLINE void middle_pass(const pair_t *restrict twiddles, pair_t *restrict x, size_t size,
                        size_t stride) {
    const pair_t *end = x + size / 2;
    for (const pair_t *stop = x + stride; x != stop; x++) {
        merge_ends(widen_ends(x[0], 1 << 14), widen_ends(x[stride], 1 << 14),
                   widen_ends(x[2 * stride], 1 << 14), widen_ends(x[3 * stride], 1 << 14), x,
                   stride);
    }
    for (x += 3 * stride; x != end; x += 3 * stride, twiddles += 3) {
        pair_t once = twiddles[0], twice = twiddles[1], thrice = twiddles[2];
        for (const pair_t *stop = x + stride; x != stop; x++) {
            pair_t a = x[0], b = x[stride], c = x[2 * stride], d = x[3 * stride];
            /* Halving rounds down, here and below; the 1 makes up for both. */
            a = half_add(a, pair(1, 1));
            b = half_turned(b, once);
            c = half_turned(c, twice);
            d = half_turned(d, thrice);
            pair_t even_sum = add(a, c), even_difference = subtract(a, c);
            pair_t odd_sum = add(b, d), odd_difference = subtract(b, d);
            x[0] = half_add(even_sum, odd_sum);
            x[stride] = half_add_i(even_difference, odd_difference);
            x[2 * stride] = half_subtract(even_sum, odd_sum);
            x[3 * stride] = half_subtract_i(even_difference, odd_difference);
        }
    }
}

/* 2a - b, where only the result is known to fit. */
INLINE int32_t twice_less(int32_t a, int32_t b) { return (int32_t)(2 * (uint32_t)a - (uint32_t)b); }

/* Bin 1 of the frame less its mean. Under a Hann window the mean reaches no higher bin. */
INLINE uint32_t first_bin_without_dc(const pair_t *twiddles, const pair_t *x, size_t size) {
    const pair_t *slot = x + 4 * (size / 16);
    int32_t re = low(slot[0]) * LAST_ONE, im = high(slot[0]) * LAST_ONE;
    twiddles += 3 * (size / 16 - 1);
    for (size_t i = 0; i < 3; i++) {
        re = add_real_product(re, slot[i + 1], twiddles[i]);
        im = add_imaginary_product(im, slot[i + 1], twiddles[i]);
    }
    return power(re + (low(x[0]) + low(x[1]) + low(x[2]) + low(x[3])) * (LAST_ONE / 2), im);
}

INLINE void last_pass(const pair_t *restrict twiddles, const uint8_t *restrict bin,
                      const pair_t *restrict x, uint32_t *restrict powers, size_t size) {
    const pair_t *end = x + size / 2;
    uint32_t first_bin = first_bin_without_dc(twiddles, x, size);
    wide_t bins[3];
    bins_from_ends(widen_ends(x[0], LAST_ONE), widen_ends(x[1], LAST_ONE),
                   widen_ends(x[2], LAST_ONE), widen_ends(x[3], LAST_ONE), bins);
    powers[size / 4] = power(bins[0].re, bins[0].im);
    powers[size / 8] = power(bins[1].re, bins[1].im);
    powers[3 * size / 8] = power(bins[2].re, bins[2].im);

    for (x += 4; x != end; x += 4, twiddles += 3, bin++) {
        wide_t a = {low_times(x[0], LAST_ONE), high_times(x[0], LAST_ONE)};
        wide_t b = {real_product(x[1], twiddles[0]), imaginary_product(x[1], twiddles[0])};
        wide_t even = {add_real_product(a.re, x[2], twiddles[1]),
                       add_imaginary_product(a.im, x[2], twiddles[1])};
        wide_t odd = {add_real_product(b.re, x[3], twiddles[2]),
                      add_imaginary_product(b.im, x[3], twiddles[2])};
        wide_t even_difference = {twice_less(a.re, even.re), twice_less(a.im, even.im)};
        wide_t odd_difference = {twice_less(b.re, odd.re), twice_less(b.im, odd.im)};
        /* Bins past Nyquist have the power of their mirror images. */
        uint32_t *up = powers + *bin, *down = powers + size / 4 - *bin;
        up[0] = power(even.re + odd.re, even.im + odd.im);
        down[size / 4] = power(even.re - odd.re, even.im - odd.im);
        up[size / 4] =
            power(even_difference.re - odd_difference.im, even_difference.im + odd_difference.re);
        down[0] =
            power(even_difference.re + odd_difference.im, even_difference.im - odd_difference.re);
    }
    powers[1] = first_bin;
}

INLINE void spectrum(const stapes_fft_tables_t *tables, const int16_t *samples, int32_t shift,
                     uint32_t *work, size_t size) {
    pair_t *x = work + size / 2;
    if (size == 128 || size == 512) {
        first_pass_of_8(tables->window, samples, shift, x, size);
    } else {
        first_pass_of_4(tables->window, samples, shift, x, size);
    }
    if (size >= 1024) middle_pass(tables->twiddles, x, size, 64);
    if (size >= 256) middle_pass(tables->twiddles, x, size, 16);
    middle_pass(tables->twiddles, x, size, 4);
    last_pass(tables->last_twiddles, tables->last_bins, x, work, size);
}

/* With the size a constant, every stride is an offset inside an instruction. */
#define DEFINE_SPECTRUM(size) \
    void stapes_spectrum_##size(const stapes_fft_tables_t *tables, const int16_t *samples, \
                                int32_t shift, uint32_t *work) { \
        spectrum(tables, samples, shift, work, size); \
    }

DEFINE_SPECTRUM(128)
DEFINE_SPECTRUM(256)
DEFINE_SPECTRUM(512)
DEFINE_SPECTRUM(1024)
