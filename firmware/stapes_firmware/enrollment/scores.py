"""Scores whole batches of episodes, with the C that the chip runs."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes_core.errors import StapesError
from stapes_firmware.enrollment import host
from stapes_firmware.enrollment.layout import MOST_EXAMPLES


@cache
def _library() -> ctypes.CDLL:
    library = host.library()
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.directions_of.argtypes = (pointer, size, size, ctypes.c_int32, pointer, pointer)
    library.score_episodes.argtypes = (pointer, size, pointer, pointer, *[size] * 4, *[pointer] * 3)
    library.directions_of.restype = library.score_episodes.restype = None
    return library


def episode_scores(
    embeddings: NDArray[np.int8],
    zero_point: int,
    support: NDArray[np.integer[Any]],
    queries: NDArray[np.integer[Any]],
) -> NDArray[np.int32]:
    """Embeddings [clips, dims], and rows of them [episodes, ways, shots] and [episodes, n]
    → [episodes, n, ways].

    A score is `SCORE_ONE` times the cosine between the query and the mean of the class's
    length-normalised examples. The first of the best wins, unless it is under the threshold.
    """
    if embeddings.dtype != np.int8 or embeddings.ndim != 2:
        raise StapesError(
            f"embeddings are int8[clips, dims], not {embeddings.dtype}{list(embeddings.shape)}"
        )
    if support.ndim != 3 or queries.ndim != 2 or len(support) != len(queries):
        raise StapesError(
            "episodes are rows [episodes, ways, shots] and [episodes, n], "
            f"not {list(support.shape)} and {list(queries.shape)}"
        )
    (clips, dims), (episodes, ways, shots) = embeddings.shape, support.shape
    if any(rows.size and not 0 <= rows.min() <= rows.max() < clips for rows in (support, queries)):
        raise StapesError(f"an episode names a row that is not among the {clips} embeddings")
    if shots > MOST_EXAMPLES:
        raise StapesError(f"a class can have at most {MOST_EXAMPLES:,} examples")
    embeddings = np.ascontiguousarray(embeddings)
    support_rows, query_rows = (np.ascontiguousarray(rows, np.uintp) for rows in (support, queries))
    scratch = np.empty(dims, np.int32)
    directions, prototypes = np.empty((clips, dims), np.int16), np.empty((ways, dims), np.int16)
    scores = np.empty((*queries.shape, ways), np.int32)
    _library().directions_of(
        *(embeddings.ctypes.data, clips, dims, int(zero_point)),
        *(scratch.ctypes.data, directions.ctypes.data),
    )
    _library().score_episodes(
        *(directions.ctypes.data, dims, support_rows.ctypes.data, query_rows.ctypes.data),
        *(episodes, ways, shots, queries.shape[1]),
        *(scratch.ctypes.data, prototypes.ctypes.data, scores.ctypes.data),
    )
    return scores
