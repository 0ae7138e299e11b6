"""Real candidates, with random weights."""

from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np

from stapes_agent.measure import measure
from stapes_core.front_end import FrontEnd
from stapes_core.layers import unfold
from stapes_core.space import SearchSpace
from stapes_firmware import classifier
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.graph import Graph
from stapes_firmware.tflite_file import write_tflite


@dataclass
class Candidate:
    spec: FrontEnd
    graph: Graph
    clips: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(cls, genome, labels=10):
        spec, graph = genome.front_end, untrained_graph(unfold(genome, labels))
        noise = np.random.default_rng(0).normal(size=(2, spec.clip_samples))
        clips = (noise * [[5000], [40]] * np.hanning(spec.clip_samples)).astype(np.int16)
        return cls(spec, graph, clips, classifier.logits(spec, graph, clips))

    def measure(self, board, *build):
        return measure(board, self.spec, write_tflite(self.graph), self.clips, self.logits, *build)


@cache
def sampled(seed, window_ms=1000):
    return Candidate.of(SearchSpace(window_ms, 16000, 10).sample(Random(seed)))
