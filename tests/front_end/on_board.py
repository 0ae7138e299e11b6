"""What the front end adds to a real image on the emulated board."""

from contextlib import closing

import numpy as np

from front_end.signals import voice
from stapes_agent.boards import EmulatedBoard
from stapes_agent.measure import measure_image
from stapes_firmware.front_end import FrontEndCost, features
from stapes_firmware.front_end.sources import config_definition, front_end_sources
from stapes_firmware.image.linker import cached_object, code_files
from stapes_firmware.image.runtime import link_image
from stapes_firmware.render import render

NO_NETWORK = """
#define STAPES_NETWORK_ARENA_BYTES %d
#define STAPES_NETWORK_INPUT_OFFSET 0
#define STAPES_NETWORK_OUTPUT_OFFSET 0
#define stapes_network_run(arena) (void)0
"""
NO_MODEL = """
#define STAPES_MODEL_CLIP_SAMPLES %d
#define STAPES_MODEL_LABEL_COUNT 4
typedef struct { signed char arena[%d]; } stapes_model_t;
void stapes_model_reset(stapes_model_t *model) {}
unsigned stapes_model_push(stapes_model_t *model, const short *pcm, unsigned n) { return n; }
const signed char *stapes_model_classify(stapes_model_t *model) { return model->arena; }
"""


def measured_cost(spec, input_scale=None):
    """An image whose logits are its first four features, less one that does nothing."""
    arena_bytes = -(-spec.frames * spec.mel_bands // 8) * 8
    shared = front_end_sources(kapre=spec.is_kapre)
    names = {
        "engine": "compiled",
        "is_encoder": False,
        "spec": spec,
        "label_count": 4,
        "config": config_definition(spec, input_scale=input_scale),
    }
    sources = {
        **{file: text for file, text in shared.items() if file.endswith(".h")},
        "stapes_network.h": NO_NETWORK % arena_bytes,
        "stapes_model.h": render("stapes_firmware.library", "model.h", "stapes", **names),
        "stapes_model.c": render("stapes_firmware.library", "model.c", "stapes", **names),
    }
    image = link_image(sources, [cached_object(file, shared) for file in code_files(shared)])
    empty = link_image({"stapes_model.c": NO_MODEL % (spec.clip_samples, arena_bytes)})
    clips = voice(np.random.default_rng(0), spec.clip_samples, 9000)[None]
    logits = features(spec, clips, input_scale)[:, 0, :4]
    with closing(EmulatedBoard()) as board:
        whole = measure_image(board, image, clips, logits, 10**8)
        rest = measure_image(board, empty, clips, 0 * logits, 10**8)
    return FrontEndCost(
        cycles=whole.cycles - rest.cycles,
        flash_bytes=whole.flash_bytes - rest.flash_bytes,
        ram_bytes=whole.ram_bytes - rest.ram_bytes,
    )
