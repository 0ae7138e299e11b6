"""The paper's three models, as its authors saved them. Its appendix differs in places."""

from stapes_core.front_end import FrontEnd
from stapes_core.genome import Chain, Genome, Step

_RELU, _BATCH_NORM = Step(kind="relu"), Step(kind="batch_norm")
_AVERAGE = Step(kind="global_average")


def _conv(channels: int, size: int, stride: int = 1) -> Step:
    return Step(kind="conv", channels=channels, size=size, stride=stride)


def _depthwise(size: int, stride: int = 1) -> Step:
    return Step(kind="depthwise", size=size, stride=stride)


def _max(size: int) -> Step:
    return Step(kind="max_pool", size=size)


def _dense(units: int) -> Step:
    return Step(kind="dense", channels=units)


def _dropout(rate: float) -> Step:
    return Step(kind="dropout", rate=rate)


def _genome(front_end: FrontEnd, *parts: list[Step]) -> Genome:
    steps = tuple(step for part in parts for step in part)
    return Genome(front_end=front_end, chain=Chain(steps=steps))


PUBLISHED = {
    "fittest": _genome(
        FrontEnd.kapre(112, 256, 44),
        [_depthwise(5, 2), _conv(8, 3), _max(3)],
        [_depthwise(3, 2), _conv(14, 1), _conv(12, 5, 2), _max(4)],
        [_conv(7, 2), _BATCH_NORM],
        [_AVERAGE, _dense(40), _dropout(0.2)],
    ),
    "accurate": _genome(
        FrontEnd.kapre(96, 144, 52),
        [_conv(6, 1, 2), _RELU, _conv(27, 4, 2), _BATCH_NORM],
        [_depthwise(2), _RELU, _depthwise(3), _max(4)],
        [_depthwise(2), _depthwise(5, 2), _conv(17, 4, 2), _RELU],
        [_conv(21, 3), _max(2), _BATCH_NORM, _max(2)],
        [Step(kind="global_max"), _dense(48), _dropout(0.1), _dense(48)],
    ),
    "fastest": _genome(
        FrontEnd.kapre(80, 304, 52),
        [_depthwise(2, 2), _depthwise(5, 2), _BATCH_NORM],
        [_AVERAGE, _dropout(0.2), _dense(48), _dense(120)],
    ),
}
PUBLISHED_LATENCY_MS = {"fittest": 368, "accurate": 1761, "fastest": 152}
