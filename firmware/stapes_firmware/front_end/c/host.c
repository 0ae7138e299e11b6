/* Whole batches of clips, for Python. */
#include "stapes_kapre.h"

void log_mel(const stapes_front_end_config_t *config, const int16_t *pcm, size_t clips,
             size_t clip_samples, int8_t *bands) {
    int16_t frame[1024];
    uint32_t work[1024];
    for (; clips; clips--, pcm += clip_samples) {
        stapes_front_end_t stream = {0, 0, 0};
        bands += stapes_front_end_push(config, &stream, frame, work, pcm, clip_samples, bands);
    }
}

void kapre_mel(const stapes_kapre_config_t *config, const int16_t *pcm, size_t clips,
               size_t clip_samples, int8_t *bands) {
    int16_t frame[512];
    uint32_t work[512];
    for (; clips; clips--, pcm += clip_samples) {
        stapes_front_end_t stream = {0, 0, 0};
        bands += stapes_kapre_push(config, &stream, frame, work, pcm, clip_samples, bands);
    }
}

void normalize(void (*one_clip)(int8_t *, size_t, size_t), int8_t *values, size_t clips,
               size_t frames, size_t bands) {
    for (; clips; clips--, values += frames * bands) one_clip(values, frames, bands);
}
