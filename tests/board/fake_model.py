"""A stand-in for a model's library, in the real runtime, so that tests can choose what it does."""

from functools import cache

import numpy as np

from stapes_firmware.image.runtime import link_image

CLIP_SAMPLES = 700

_SOURCE = """
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#define STAPES_MODEL_CLIP_SAMPLES %(samples)d
#define STAPES_MODEL_LABEL_COUNT %(labels)d
typedef struct { uint32_t taken; int8_t logits[%(labels)d]; } stapes_model_t;
volatile int8_t bias = 3; /* start-up must copy this */
volatile int8_t zero;     /* and clear this */
%(definitions)s
void stapes_model_reset(stapes_model_t *model) { memset(model, 0, sizeof *model); }
size_t stapes_model_push(stapes_model_t *model, const int16_t *pcm, size_t count) {
    for (size_t i = 0; i < count; i++) model->logits[model->taken++ %% %(labels)d] += pcm[i] >> 4;
    return count;
}
const int8_t *stapes_model_classify(stapes_model_t *model) {
    %(on_classify)s;
    model->logits[0] += bias + zero;
    return model->logits;
}
"""


@cache
def fake_image(on_classify="", definitions="", labels=5, samples=CLIP_SAMPLES):
    return link_image({"stapes_model.c": _SOURCE % locals()})


def clips_and_logits(count=2, labels=5, samples=CLIP_SAMPLES, seed=0):
    clips = np.random.default_rng(seed).integers(-32768, 32768, (count, samples), np.int16)
    padded = np.pad(clips >> 4, ((0, 0), (0, -samples % labels)))
    logits = padded.reshape(count, -1, labels).sum(1)
    logits[:, 0] += 3
    return clips, logits.astype(np.int8)
