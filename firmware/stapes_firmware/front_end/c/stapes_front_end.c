/* Cuts a stream into frames, and normalises a clip. */
#include "stapes_front_end.h"

#include "stapes_front_end_kernels.h"

#define LARGEST_SHIFT 13
/* A full-scale sine's bin has the power 9 * 2^26 and the level 115, so 2^31 has the level 126.02.
 * Half a step is added, to round. */
#define TOP_LEVEL 1061311160
#define LEVEL_OF_SHIFT (2 * STEPS_PER_DOUBLING * INT32_C(32768))

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Each frame is scaled up to fill int16, so a quiet one is as exact as a loud one. */
static int32_t room_to_shift(uint32_t changes) {
    return leading_zeros(changes << 16 | UINT32_C(1) << (31 - LARGEST_SHIFT));
}

size_t stapes_front_end_push(const stapes_front_end_config_t *config, stapes_front_end_t *stream,
                             int16_t *frame, uint32_t *work, const int16_t *pcm, size_t count,
                             int8_t *bands) {
    uint32_t size = config->fft_size, hop = config->hop_samples;
    size_t written = 0;
    for (; count; written += config->mel_bands) {
        size_t skipped = smaller(count, stream->to_skip);
        size_t copied = smaller(count - skipped, size - stream->held);
        stream->changes |= stapes_copy_samples(frame + stream->held, pcm + skipped, copied);
        stream->to_skip -= (uint32_t)skipped;
        stream->held += (uint32_t)copied;
        pcm += skipped + copied;
        count -= skipped + copied;
        if (stream->held < size) break;

        int32_t shift = room_to_shift(stream->changes);
        config->spectrum(&config->tables, frame, shift, work);
        stapes_mel_levels(work + size / 2 + config->first_bin, config->mel_slopes,
                          TOP_LEVEL - shift * LEVEL_OF_SHIFT, bands + written, config->mel_bands);

        stream->held = hop < size ? size - hop : 0;
        stream->to_skip = hop < size ? 0 : hop - size;
        stream->changes = stapes_copy_samples(frame, frame + size - stream->held, stream->held);
    }
    return written;
}

void stapes_normalize_peak(int8_t *values, size_t frames, size_t bands) {
    stapes_spread_below_peak(values, frames * bands);
}

void stapes_normalize_band_mean(int8_t *values, size_t frames, size_t bands) {
    stapes_normalize_peak(values, frames, bands);
    for (int8_t *band = values; band != values + bands; band++) {
        int32_t sum = (int32_t)(128 * frames + frames / 2); /* never negative, and rounds */
        for (size_t frame = 0; frame < frames; frame++) sum += band[frame * bands];
        int32_t mean = sum / (int32_t)frames - 128;
        /* Halved, since a value can be the whole range away from the mean, on either side. */
        for (size_t frame = 0; frame < frames; frame++) {
            band[frame * bands] = (int8_t)((band[frame * bands] - mean) >> 1);
        }
    }
}
