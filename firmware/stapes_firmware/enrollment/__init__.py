"""Classes that the chip learns from a few clips: their scores, and their place in flash."""

from stapes_core.build import SCORE_ONE
from stapes_firmware.enrollment.scores import episode_scores

__all__ = ["SCORE_ONE", "episode_scores"]
