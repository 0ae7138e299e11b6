"""The `tflm` engine: a model on the user's own build of TensorFlow Lite Micro."""

from stapes_firmware.tflm.installation import available, check

__all__ = ["available", "check"]
