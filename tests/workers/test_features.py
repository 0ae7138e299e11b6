import io

import numpy as np

from stapes_core.blobs import BlobStore
from stapes_core.dataset import ClipIndex, Part
from stapes_core.front_end import FrontEnd
from stapes_datasets.audio import at_rate
from stapes_firmware.front_end import features
from stapes_workers.features import FeatureCache


def test_cached_features_are_the_front_ends_bytes_and_the_cache_keeps_its_limit(tmp_path):
    blobs, stored = BlobStore(tmp_path / "blobs"), io.BytesIO()
    pcm = np.random.default_rng(0).integers(-3000, 3000, (300, 16_000), np.int16)
    np.save(stored, pcm)
    index = ClipIndex(paths=["x"] * 300, labels=[0, 1] * 150, groups=["a"] * 300)
    part = Part(
        audio=blobs.add(stored.getvalue()),
        index=blobs.add(index.model_dump_json().encode()),
        clips=300,
        groups=1,
    )
    cache = FeatureCache(blobs, tmp_path / "features", limit_bytes=400_000)
    for rate_hz in (8000, 16_000, 8000):
        for normalization in ("peak", "band_mean"):
            spec = FrontEnd(
                sample_rate_hz=rate_hz,
                clip_samples=rate_hz,
                fft_size=256,
                hop_samples=rate_hz // 50,
                mel_bands=16,
                normalization=normalization,
            )
            expected = features(spec, at_rate(pcm, rate_hz))
            np.testing.assert_array_equal(cache.examples(part, spec).features, expected)
            assert len(list(cache.folder.iterdir())) == 1
