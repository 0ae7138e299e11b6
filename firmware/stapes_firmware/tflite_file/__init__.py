"""`.tflite` files to and from a `Graph`."""

from stapes_firmware.tflite_file.reader import read_tflite
from stapes_firmware.tflite_file.writer import write_tflite

__all__ = ["read_tflite", "write_tflite"]
