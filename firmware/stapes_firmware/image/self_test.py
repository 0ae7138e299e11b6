"""An image that works on any sound board, with a clip and the logits that it must give."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.image.linker import runtime_source
from stapes_firmware.image.runtime import Image, link_image

CYCLES = 3_000_000  # or fewer
_CLIP_SAMPLES = 512


@cache
def self_test() -> tuple[Image, NDArray[np.int16], NDArray[np.int8]]:
    clip = np.random.default_rng(0).integers(-32768, 32768, _CLIP_SAMPLES, np.int16)
    logits = np.array([[*(clip ^ clip >> 8).reshape(-1, 2).sum(0), 1]]).astype(np.int8)
    return link_image({"stapes_model.c": runtime_source("self_test.c")}), clip[None], logits
