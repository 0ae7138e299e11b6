"""PCM to the network's int8 input: the firmware's C, its tables, and its cost."""

from stapes_firmware.front_end.host import features, log_mel, normalize

__all__ = ["features", "log_mel", "normalize"]
