"""The front end alone, as a C program for the emulated Cortex-M4 or for the host."""

import numpy as np

from stapes_agent.emulator.bare import run_function
from stapes_agent.emulator.timings import NRF52840_TIMINGS
from stapes_firmware.front_end.sources import config_definition, front_end_sources


def driver_sources(spec, clips, chunks, input_scale=None):
    """`run` streams the clips in a `memory_t`, in chunks of each size in turn."""
    normalize = f"stapes_normalize_{spec.normalization}(*out, {spec.frames}, {spec.mel_bands});"
    push = "stapes_kapre_push" if spec.is_kapre else "stapes_front_end_push"
    driver = f"""
#include "stapes_front_end.h"
{config_definition(spec, input_scale=input_scale)}
static const size_t chunks[] = {{{", ".join(map(str, chunks))}}};
static uint32_t work[{spec.fft_size}];
static int16_t frame[{spec.fft_size}];

typedef struct {{
    int16_t pcm[{clips}][{spec.clip_samples}];
    int8_t out[{clips}][{spec.frames * spec.mel_bands}];
}} memory_t;

void run(memory_t *memory) {{
    for (size_t clip = 0, turn = 0; clip < {clips}; clip++) {{
        stapes_front_end_t stream = {{0, 0, 0}};
        int8_t (*out)[sizeof memory->out[0]] = &memory->out[clip];
        for (size_t at = 0, written = 0; at < {spec.clip_samples};) {{
            size_t count = chunks[turn++ % {len(chunks)}], left = {spec.clip_samples} - at;
            if (count > left) count = left;
            written += {push}(&config, &stream, frame, work,
                              memory->pcm[clip] + at, count, *out + written);
            at += count;
        }}
        {"" if spec.normalization == "none" else normalize}
    }}
}}
"""
    return {**front_end_sources(kapre=spec.is_kapre), "driver.c": driver}


def memory_for(spec, pcm):
    return pcm.tobytes() + bytes(len(pcm) * spec.frames * spec.mel_bands)


def features_in(memory, spec, pcm):
    shape = (len(pcm), spec.frames, spec.mel_bands)
    return np.frombuffer(memory, np.int8, np.prod(shape), pcm.nbytes).reshape(shape)


def features_on_m4(spec, pcm, chunks, portable=False, timings=NRF52840_TIMINGS, input_scale=None):
    """The clips' features, and the cycles that they took."""
    sources = driver_sources(spec, len(pcm), chunks, input_scale)
    if portable:
        header = "stapes_front_end_kernels.h"
        sources[header] = f"#define STAPES_PORTABLE\n{sources[header]}"
    memory, cycles = run_function(sources, "run", memory_for(spec, pcm), timings)
    return features_in(memory, spec, pcm), cycles
