"""An exported model: a folder with its `.tflite`, firmware, C library and description."""

from stapes_firmware.bundle.reader import Bundle
from stapes_firmware.bundle.results import (
    Enrolled,
    EnrolledEvaluation,
    Evaluation,
    Match,
    Prediction,
    Score,
)
from stapes_firmware.bundle.writer import place_bundle, rewrite_bundle, write_bundle

__all__ = [
    "Bundle",
    "Enrolled",
    "EnrolledEvaluation",
    "Evaluation",
    "Match",
    "Prediction",
    "Score",
    "place_bundle",
    "rewrite_bundle",
    "write_bundle",
]
