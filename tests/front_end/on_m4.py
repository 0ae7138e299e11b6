"""The front end alone on the emulated Cortex-M4."""

import numpy as np

from stapes_agent.emulator.bare import run_function
from stapes_firmware.front_end.sources import config_definition, front_end_sources


def driver_sources(spec, chunk_samples):
    """`run` streams the clip in a `memory_t` and leaves its features after it."""
    normalize = f"stapes_normalize_{spec.normalization}(m->out, {spec.frames}, {spec.mel_bands});"
    driver = f"""
#include "stapes_front_end.h"
{config_definition(spec)}
typedef struct {{
    uint32_t work[{spec.fft_size}];
    int16_t frame[{spec.fft_size}];
    int16_t pcm[{spec.clip_samples}];
    int8_t out[{spec.frames * spec.mel_bands}];
}} memory_t;

void run(memory_t *m) {{
    stapes_front_end_t stream = {{0, 0, 0}};
    int8_t *out = m->out;
    for (size_t at = 0; at < {spec.clip_samples}; at += {chunk_samples}) {{
        size_t left = {spec.clip_samples} - at;
        out += stapes_front_end_push(&config, &stream, m->frame, m->work, m->pcm + at,
                                     left < {chunk_samples} ? left : {chunk_samples}, out);
    }}
    {"" if spec.normalization == "none" else normalize}
}}
"""
    return {**front_end_sources(), "driver.c": driver}


def features_on_m4(spec, clip, chunk_samples):
    """One clip's features, and the cycles that they took."""
    size = spec.frames * spec.mel_bands
    memory = b"\xa5" * (6 * spec.fft_size) + clip.tobytes() + bytes(size)
    memory, cycles = run_function(driver_sources(spec, chunk_samples), "run", memory)
    return np.frombuffer(memory[-size:], np.int8).reshape(spec.frames, -1), cycles
