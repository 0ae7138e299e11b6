"""Labelled clips for an encoder, which takes words that it has never heard of."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stapes_core.errors import StapesError
from stapes_datasets.files import File, open_tree
from stapes_datasets.inspection import Skipped, Task
from stapes_datasets.layouts.detect import open_listing
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.manifest import MANIFEST_SUFFIXES
from stapes_datasets.scan import decode_files, fingerprint
from stapes_datasets.survey import no_audio_error
from stapes_datasets.text import printable
from stapes_datasets.window import Pcm, cut_window

_FEW_CLIPS = 20
_MARK_BYTES = 8


def clip_mark(window: Pcm) -> str:
    """By which a bundle knows its examples again, without holding them."""
    return fingerprint(window)[:_MARK_BYTES].hex()


@contextmanager
def open_examples(
    source: Path, pattern: str | None, name: str | None, label: Task | None
) -> Iterator[Listing]:
    """Any layout that a search takes, however small. With `name`, every clip is of that class."""
    is_clip = source.is_file() and File(source.name, str(source)).is_audio
    if name is not None:
        if pattern or label or source.suffix.lower() in MANIFEST_SUFFIXES:
            raise StapesError("--name goes with a clip, a folder or a zip, and no other labels.")
        with ExitStack() as exits:
            if is_clip:
                files = [File(printable(source.name), str(source))]
            elif source.exists():
                files = exits.enter_context(open_tree(source)).files
            else:
                raise StapesError(f"{source} does not exist.")
            entries = [Entry(file, printable(name).strip()) for file in files if file.is_audio]
            yield Listing("one class", entries, Speakers("unknown", "They are not read."))
    elif is_clip:
        raise StapesError(f"{source} is one clip. Say which class it is of with --name.")
    else:
        known = [] if pattern or label else _lone_word_folder(source)
        with open_listing(source, pattern, known, label) as listing:
            yield listing


def read_windows(listing: Listing, window_ms: int, source: Path) -> Iterator[tuple[Entry, Pcm]]:
    for entry, pcm in read_takes(listing, source):
        yield entry, cut_window(pcm, window_ms).copy()


def read_takes(listing: Listing, source: Path) -> Iterator[tuple[Entry, Pcm]]:
    """Adds the files that can't be read to `listing.skipped`. Raises `StapesError` if none can."""
    entries, read_any = listing.entries, False
    for entry, audio in zip(entries, decode_files(e.file for e in entries), strict=True):
        if isinstance(audio, Skipped):
            listing.skipped.append(audio)
        else:
            read_any = True
            yield entry, audio.pcm
    if not read_any:
        raise no_audio_error(source, listing.skipped[::-1])


def _lone_word_folder(source: Path) -> Sequence[str]:
    """If one folder holds all the clips, it names their word, whatever the takes are called.

    Not so if the names tell of several words, with several clips of each.
    """
    if not source.is_dir() and source.suffix.lower() != ".zip":
        return []
    with suppress(StapesError), open_tree(source) as tree:
        folders = {tuple(file.folders) for file in tree.files if file.is_audio}
        if len(folders) != 1 or not (path := folders.pop()):
            return []
        try:
            with open_listing(source) as listing:
                clips = Counter(entry.label for entry in listing.entries)
        except StapesError:  # the names can be read in two ways
            return path[-1:] if sum(file.is_audio for file in tree.files) <= _FEW_CLIPS else []
        return [] if len(clips) > 1 and min(clips.values()) > 1 else path[-1:]
    return []
