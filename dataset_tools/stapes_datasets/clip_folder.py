"""A folder that clips are added to, each with its line in the manifest. Nothing is overwritten."""

import hashlib
import threading
import unicodedata
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pathvalidate import is_valid_filename

from stapes_core.errors import StapesError
from stapes_datasets.files import File, is_hidden
from stapes_datasets.records import MANIFEST_NAME, ClipRecord, is_ours, read_records
from stapes_datasets.window import Pcm

TAIL_S = 0.2
_MAX_NAME_BYTES = 60


def safe_name(text: str) -> str:
    """The text itself if any system takes it as a file's name; else its letters and a hash."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" or c in " _-'" else " " for c in text)
    if (
        kept == text
        and text[:1].isalnum()
        and len(text.encode()) <= _MAX_NAME_BYTES
        and is_valid_filename(text, platform="universal")
        and not is_hidden(text)
    ):
        return text
    letters = "-".join(kept.split()).strip("_-'")[: _MAX_NAME_BYTES // 4]
    return f"{letters or 'x'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def existing_records(root: Path) -> dict[str, ClipRecord]:
    path = root / MANIFEST_NAME
    if not path.is_file() or not path.stat().st_size:
        return {}
    file = File(str(path), str(path))
    if not is_ours(File(MANIFEST_NAME, str(path))):
        raise StapesError(f"{path} is another program's. Choose another folder.")
    return read_records(file)


class ClipFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.records = existing_records(root)
        self._lock = threading.Lock()
        self._partial = root / ".partial"

    def mend_manifest(self) -> None:
        """A crash may have left its last line unfinished."""
        manifest = self.root / MANIFEST_NAME
        if manifest.exists() and not manifest.read_bytes().endswith(b"\n"):
            whole = (record.model_dump_json() + "\n" for record in self.records.values())
            self.replace(MANIFEST_NAME, "".join(whole))

    def has(self, path: str) -> bool:
        """A power cut may leave a file empty."""
        file = self.root / path
        return file.exists() and file.stat().st_size > 0

    def add(self, record: ClipRecord, pcm: Pcm, rate_hz: int, tail_s: float) -> None:
        """The line comes first, so that every clip of ours has one whenever the process dies."""
        path = self.root / record.path
        with self._lock:
            if self.records.get(record.path) != record:
                with (self.root / MANIFEST_NAME).open("ab") as manifest:
                    manifest.write(record.model_dump_json().encode() + b"\n")
                self.records[record.path] = record
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._partial.open("wb") as file, wave.open(file, "wb") as writer:
                writer.setparams((1, 2, rate_hz, 0, "NONE", ""))
                writer.writeframes(pcm.tobytes() + bytes(2 * round(tail_s * rate_hz)))
            self._partial.replace(path)

    def replace(self, name: str, text: str) -> None:
        self._partial.write_bytes(text.encode())
        self._partial.replace(self.root / name)


@contextmanager
def open_clip_folder(root: Path) -> Iterator[ClipFolder]:
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".lock", timeout=0):
            folder = ClipFolder(root)
            folder.mend_manifest()
            yield folder
    except Timeout as error:
        raise StapesError(f"Another command is writing to {root}.") from error
    except OSError as error:
        raise StapesError(f"Cannot write to {root}: {error.strerror}.") from error
