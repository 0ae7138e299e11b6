import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random

import pytest

from stapes_core import blob_cache
from stapes_core.blob_cache import BlobCache
from stapes_core.blobs import BlobStore

FILE_BYTES = 100


class Origin:
    def __init__(self, folder):
        self.store, self.downloads = BlobStore(folder / "origin"), []
        self.digests = [self.store.add(bytes([n]) * FILE_BYTES) for n in range(12)]

    def lend(self, cache, slot, numbers, check=lambda: None):
        cache.lend([self.digests[n] for n in numbers], slot, self._download, check)

    def _download(self, digests, blobs):
        for digest in digests:
            self.downloads.append(self.digests.index(digest))
            blobs.add_chunks([self.store.path(digest).read_bytes()], digest)


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path)


def disk_bytes(folder):
    return sum({p.stat().st_ino: p.stat().st_size for p in folder.rglob("?" * 64)}.values())


@pytest.mark.parametrize(("limit_bytes", "most_files"), [(2 * FILE_BYTES, 99), (10**6, 2)])
def test_what_was_used_longest_ago_goes_first(
    tmp_path, origin, monkeypatch, limit_bytes, most_files
):
    monkeypatch.setattr(blob_cache, "MOST_FILES", most_files)
    cache = BlobCache(tmp_path / "cache", limit_bytes)
    with cache.slot() as slot:
        for number in (0, 1, 0, 2, 0, 1):
            origin.lend(cache, slot, [number])
            slot.add(b"an output")
            cache.clear(slot)
    assert origin.downloads == [0, 1, 2, 1]
    assert disk_bytes(tmp_path / "cache") == 2 * FILE_BYTES


def test_jobs_keep_their_files_however_others_churn(tmp_path, origin):
    def work(seed):
        rng, cache = Random(seed), BlobCache(tmp_path / "cache", 2 * FILE_BYTES)
        with cache.slot() as slot:
            for _ in range(15):
                numbers = rng.choices(range(12), k=4)
                origin.lend(cache, slot, numbers)
                for n in numbers:
                    assert slot.path(origin.digests[n]).read_bytes() == bytes([n]) * FILE_BYTES
                cache.clear(slot)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert disk_bytes(tmp_path / "cache") <= 2 * FILE_BYTES


def test_slots_share_one_download_even_of_what_is_over_the_limit(tmp_path, origin):
    cache = BlobCache(tmp_path / "cache", 0)
    with ExitStack() as exits, ThreadPoolExecutor(4) as pool:
        slots = [exits.enter_context(cache.slot()) for _ in range(4)]
        list(pool.map(lambda slot: origin.lend(cache, slot, [0, 1]), slots))
        assert disk_bytes(tmp_path / "cache") == 2 * FILE_BYTES
    assert sorted(origin.downloads) == [0, 1]


def test_a_download_can_be_stopped_and_leaves_nothing(tmp_path, origin):
    def check():
        if origin.downloads:
            raise KeyboardInterrupt

    cache = BlobCache(tmp_path / "cache", 10**6)
    with cache.slot() as slot:
        with pytest.raises(KeyboardInterrupt):
            origin.lend(cache, slot, [0], check)
        assert not list(slot.root.iterdir())


def test_the_slot_of_a_killed_process_is_swept_and_a_living_one_kept(tmp_path):
    program = (
        "import os, pathlib, sys; from stapes_core.blob_cache import BlobCache\n"
        "with BlobCache(pathlib.Path(sys.argv[1]), 0).slot() as slot: slot.add(b'12'); os._exit(0)"
    )
    cache = BlobCache(tmp_path, 0)
    with cache.slot() as living:
        living.add(b"1")
        subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
        assert disk_bytes(tmp_path) == 3
        with cache.slot():
            assert disk_bytes(tmp_path) == 1
