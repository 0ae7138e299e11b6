/* A model that is known to be good. Its logits are two sums of the PCM, and whether RAM is sound. */
#include <stddef.h>
#include <stdint.h>

#define STAPES_MODEL_CLIP_SAMPLES 512
#define STAPES_MODEL_LABEL_COUNT 3
#define TESTED_WORDS (253 * 1024 / 4) /* all that the runtime leaves, or nearly */
#define ODD_MULTIPLIER 0x9E3779B1u

typedef struct {
    uint32_t taken;
    uint8_t logits[STAPES_MODEL_LABEL_COUNT];
    volatile uint32_t ram[TESTED_WORDS];
} stapes_model_t;

void stapes_model_reset(stapes_model_t *model) {
    model->taken = model->logits[0] = model->logits[1] = model->logits[2] = 0;
}

size_t stapes_model_push(stapes_model_t *model, const int16_t *pcm, size_t count) {
    for (size_t i = 0; i < count; i++) model->logits[model->taken++ % 2] += pcm[i] ^ pcm[i] >> 8;
    return count;
}

static uint32_t wrong_bits(volatile uint32_t *ram, uint32_t flipped) {
    uint32_t wrong = 0;
    for (uint32_t i = 0; i < TESTED_WORDS; i++) ram[i] = (i * ODD_MULTIPLIER) ^ flipped;
    for (uint32_t i = 0; i < TESTED_WORDS; i++) wrong |= ram[i] ^ (i * ODD_MULTIPLIER) ^ flipped;
    return wrong;
}

const int8_t *stapes_model_classify(stapes_model_t *model) {
    model->logits[2] = !(wrong_bits(model->ram, 0) | wrong_bits(model->ram, UINT32_MAX));
    return (const int8_t *)model->logits;
}
