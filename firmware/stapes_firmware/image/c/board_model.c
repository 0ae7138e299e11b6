/* The one C file that is compiled for each model: its glue, and what server.c needs to know. */
#include <stdint.h>

#include "stapes_model.c"

stapes_model_t board_model;
const uint32_t board_clip_samples = STAPES_MODEL_CLIP_SAMPLES;
const uint32_t board_label_count = STAPES_MODEL_LABEL_COUNT;

_Static_assert(STAPES_MODEL_LABEL_COUNT <= UINT16_MAX, "the protocol numbers logits in 16 bits");
