import numpy as np
import pytest

from bundle.models import export, pitch_graph, random_graph
from enrollment.encoders import build
from stapes_firmware.bundle.manifest import EnrolledClass


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """A classifier and an encoder, both listeners. Between them they hold every C file."""
    root = tmp_path_factory.mktemp("with a space")
    export(root / "wake", pitch_graph(), ("low", "_unknown_", "high"), prefix="wake")
    lamp = EnrolledClass(name="lamp", examples=1, sum=tuple(np.array([0, 3, -4]) * 3276))
    settings = {"build": build(threshold=8000), "classes": [lamp], "prefix": "Words2"}
    export(root / "Words2", random_graph(seed=1), (), **settings)
    return root
