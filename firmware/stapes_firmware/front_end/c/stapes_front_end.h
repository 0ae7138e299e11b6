/* PCM to int8 log-mel frames, in integer arithmetic: every machine gives the same bytes. */
#ifndef STAPES_FRONT_END_H
#define STAPES_FRONT_END_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const uint32_t *window;     /* Q14 pairs of weights a quarter of a frame apart */
    const uint32_t *twiddles;   /* three for each slot of the middle passes, in Q15 */
    const uint32_t *last_slots; /* three twiddles and a bin for each slot of the last pass */
} stapes_fft_tables_t;

/* Leaves the power of the windowed frame's bin k, from 1 to N/2 - 1, in work[N/2 + k].
 * The samples are scaled by 2^shift, and must still fit int16; shift <= 13.
 * There is one function for each N, so that a linker can drop the others. */
typedef void stapes_spectrum_t(const stapes_fft_tables_t *tables, const int16_t *samples,
                               int32_t shift, uint32_t *work);
stapes_spectrum_t stapes_spectrum_128, stapes_spectrum_256, stapes_spectrum_512,
    stapes_spectrum_1024;

typedef struct {
    stapes_spectrum_t *spectrum;
    stapes_fft_tables_t tables;
    const uint32_t *mel_slopes; /* first weight and step, in Q32, from each corner to the next */
    uint32_t first_bin;
    uint32_t fft_size;
    uint32_t hop_samples;
    uint32_t mel_bands;
} stapes_front_end_config_t;

/* A stream's place. All zeros is the start of a stream. */
typedef struct {
    uint32_t held;    /* samples of the next frame that have come */
    uint32_t to_skip; /* samples to drop before it, when the hop is longer than a frame */
    uint32_t changes; /* tells how large the held samples are */
} stapes_front_end_t;

/* Takes any number of samples, writes mel_bands values for each frame that they complete, and
 * returns how many values that was. A step is 0.5 dB; 115 is the bin of a full-scale sine.
 * `frame` and `work` each have fft_size entries; only `work` is free between calls. */
size_t stapes_front_end_push(const stapes_front_end_config_t *config, stapes_front_end_t *stream,
                             int16_t *frame, uint32_t *work, const int16_t *pcm, size_t count,
                             int8_t *bands);

/* Each works in place on a whole clip's [frames][bands] values. */
void stapes_normalize_peak(int8_t *values, size_t frames, size_t bands);
void stapes_normalize_band_mean(int8_t *values, size_t frames, size_t bands);

#ifdef __cplusplus
}
#endif

#endif
