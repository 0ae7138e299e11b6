"""What a board is asked to do to its classes, and what that cost."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stapes_core.message import Message


class Change(NamedTuple):
    """Adds a clip to a class or, with no clip, removes the class."""

    name: str
    clip: NDArray[np.int16] | None = None  # at the front end's rate
    embedding: NDArray[np.int8] | None = None  # the host's, which the board must give too


class EnrollmentCost(Message):
    """Of all the changes together, without the serial work."""

    cycles: int = Field(description="PCM to stored prototypes, but for the waits on flash")
    update_cycles: int = Field(description="Those of `cycles` that come after the embeddings")
    compute_ms: float
    flash_ms: float = Field(description="Waiting for writes and erases")
    origin: Literal["measured", "modelled"]
