"""PCM to the network's int8 input: the firmware's C, its tables, and its cost."""

from stapes_firmware.front_end.cost import FrontEndCost, estimate_front_end
from stapes_firmware.front_end.host import features, log_mel, normalize

__all__ = ["FrontEndCost", "estimate_front_end", "features", "log_mel", "normalize"]
