"""Weight vectors as stored files."""

import io

import numpy as np

from stapes_core.blobs import BlobStore
from stapes_core.errors import FailureKind, JobError
from stapes_core.message import Digest
from stapes_workers.fewshot.encoder import Vector


def store_vector(blobs: BlobStore, vector: Vector) -> Digest:
    file = io.BytesIO()
    np.save(file, vector)
    return blobs.add(file.getvalue())


def load_vector(blobs: BlobStore, digest: Digest, size: int) -> Vector:
    """A user may have sent the file, so it is never read as a pickle."""
    try:
        vector = np.lib.format.open_memmap(blobs.path(digest), "r")
    except Exception:  # NumPy parses the header as Python, which can fail in many ways
        raise JobError(FailureKind.MODEL_FAULT, "The weights are not a .npy file.") from None
    if vector.dtype != np.float32 or vector.shape != (size,) or not np.isfinite(vector).all():
        message = f"This network needs {size:,} finite float32 weights, and these are not."
        raise JobError(FailureKind.MODEL_FAULT, message)
    return np.array(vector)
