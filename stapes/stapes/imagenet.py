"""Finds EfficientNet-B0's ImageNet weights once, so that no worker needs the internet."""

from pathlib import Path

from stapes_core.blobs import BlobStore
from stapes_core.errors import StapesError
from stapes_core.extras import require_extra
from stapes_core.message import Digest

REPOSITORY = "timm/efficientnet_b0.ra_in1k"
_FIRST_KERNEL, _ITS_SHAPE = "conv_stem.weight", [32, 3, 3, 3]


def find_weights(given: Path | str | None, blobs: BlobStore) -> tuple[Digest | None, list[str]]:
    """And notes for the table. A file that the user names must be usable; the hub's may be away."""
    if str(given).lower() == "none" and given is not None:
        return None, []
    require_extra("paper", "huggingface_hub", "safetensors")
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError, safe_open

    try:
        path = Path(given or hf_hub_download(REPOSITORY, "model.safetensors"))
    except Exception:  # what is raised depends on the hub client's version and its HTTP library
        return None, [f"{REPOSITORY} could not be downloaded; --imagenet takes a copy of it."]
    try:
        with safe_open(path, "numpy") as tensors:
            if tensors.get_slice(_FIRST_KERNEL).get_shape() != _ITS_SHAPE:
                raise SafetensorError("it is of another network")
    except (OSError, SafetensorError) as error:
        raise StapesError(f"{path} is not {REPOSITORY}'s model.safetensors: {error}") from None
    return blobs.add(path.read_bytes()), []
