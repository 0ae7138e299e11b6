"""Counts the erases of each page of a chip's flash, and spreads images so that they stay even."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeInt, ValidationError

from stapes_agent.faults import BoardError
from stapes_agent.hardware.setup import state_folder
from stapes_core.blobs import scratch_file
from stapes_core.chip import NRF52840
from stapes_core.errors import describe_invalid
from stapes_core.farm import FlashWear
from stapes_core.message import Message

_MOST_CLIP_PAGES = NRF52840.pages // 2  # of earlier jobs, kept in case they come again
_USUAL_IMAGE_PAGES = 16


class WornOutError(BoardError):
    def __init__(self, budget: int) -> None:
        super().__init__(
            f"the chip's flash is worn out: too many pages have used their budget of {budget:,} "
            "erases. Replace the board, or raise --erase-budget"
        )


class Span(Message):
    first: int = Field(ge=0, lt=NRF52840.pages)
    count: int = Field(gt=0, le=NRF52840.pages)

    @property
    def pages(self) -> set[int]:
        return set(range(self.first, self.first + self.count))


class _Record(Message):
    """Spans say only where to look: the flasher compares what is really there."""

    format_version: Literal[1] = 1
    erases: list[NonNegativeInt] = Field(min_length=NRF52840.pages, max_length=NRF52840.pages)
    images: dict[str, Span]
    clips: dict[str, Span] = Field(description="The one used longest ago comes first")


class WearLedger:
    """One file for each chip. Whoever has reserved the board may change it.

    Nothing is placed on `bad_pages`.
    """

    def __init__(self, device_id: int, budget: int, bad_pages: Iterable[int] = ()) -> None:
        self.path = state_folder() / f"{device_id:016x}.json"
        self._budget = budget
        self._bad_pages = set(bad_pages)
        try:
            record = _Record.model_validate_json(self.path.read_bytes())
        except FileNotFoundError:
            record = _Record(erases=[0] * NRF52840.pages, images={}, clips={})
        except ValidationError as error:
            raise BoardError(
                f"the chip's erase counts in {self.path} are damaged, or from a newer version "
                f"({describe_invalid(error.errors()[:1])}). Restore the file, or delete it to "
                "count from 0"
            ) from None
        self.erases = np.array(record.erases)
        self._images, self._clips = dict(record.images), dict(record.clips)

    @property
    def wear(self) -> FlashWear:
        return FlashWear(
            most_erases=int(self.erases.max()),
            budget_erases=self._budget,
            used_share=float(self.erases.mean()) / self._budget,
        )

    def check_life_left(self) -> None:
        if not self._find_room(_USUAL_IMAGE_PAGES, taken=[]):
            raise WornOutError(self._budget)

    def place(
        self,
        image_key: str,
        image_pages: int,
        clip_pages: Mapping[str, int],
        at_start: bool = False,
    ) -> tuple[int, dict[str, int]]:
        """The first page of the image, and of each clip that has room. Keys stand for content.

        What may still be in flash keeps its place. Page 0 is the launcher's, unless the image
        needs every page or is wanted `at_start`.
        """
        image = (
            self._still_usable(self._images.get(image_key))
            or self._find_room(image_pages, self._clips.values())
            or self._find_room(image_pages, taken=[])
        )
        if at_start or image_pages == NRF52840.pages:
            image = Span(first=0, count=image_pages)
        if not image:
            raise WornOutError(self._budget)
        self._forget(image.pages)
        if image.first:  # or a later job would put the image, unasked, where the launcher belongs
            self._images[image_key] = image
        placed = {key: span for key in clip_pages if (span := self._clips.get(key))}
        placed = {key: span for key, span in placed.items() if self._still_usable(span)}
        for key, count in clip_pages.items():
            if span := (
                placed.get(key)
                or self._find_room(count, [image, *self._clips.values()], resting=True)
                or self._find_room(count, [image, *placed.values()], resting=True)
            ):
                self._forget(span.pages)
                self._clips.pop(key, None)
                self._clips[key] = placed[key] = span
        for key in [key for key in self._clips if key not in placed]:
            if sum(span.count for span in self._clips.values()) > _MOST_CLIP_PAGES:
                del self._clips[key]
        return image.first, {key: span.first for key, span in placed.items()}

    def _forget(self, pages: set[int]) -> None:
        """Whatever lay on these pages gets a new place the next time."""
        for spans in (self._images, self._clips):
            for key in [key for key, span in spans.items() if span.pages & pages]:
                del spans[key]

    def count_erases(self, pages: Iterable[int]) -> None:
        """Call it before erasing, so that a crash can only make a count too high."""
        pages = list(pages)
        if (self.erases[pages] >= self._budget).any():
            raise WornOutError(self._budget)
        self.erases[pages] += 1
        self.save()

    def count_mass_erase(self) -> None:
        self.erases += 1
        self._forget(set(range(NRF52840.pages)))
        self.save()

    def save(self) -> None:
        record = _Record(erases=self.erases.tolist(), images=self._images, clips=self._clips)
        with scratch_file(self.path.parent) as (file, partial):
            file.write(record.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
            file.close()
            partial.replace(self.path)
        if sys.platform != "win32":
            folder = os.open(self.path.parent, os.O_RDONLY)
            with suppress(OSError):  # not every file system can
                os.fsync(folder)
            os.close(folder)

    def _still_usable(self, span: Span | None) -> Span | None:
        fresh = span and self.erases[span.first :][: span.count].max() < self._budget
        return span if span and fresh and not span.pages & self._bad_pages else None

    def _find_room(self, count: int, taken: Iterable[Span], resting: bool = False) -> Span | None:
        """The least worn pages; or, for what is `resting` there for long, the most worn."""
        usable = self.erases < self._budget
        usable[[0, *self._bad_pages, *(page for span in taken for page in span.pages)]] = False
        if count >= NRF52840.pages:
            return None
        firsts = np.flatnonzero(sliding_window_view(usable, count).all(axis=1))
        if not firsts.size:
            return None
        erases = sliding_window_view(self.erases, count)[firsts]
        by_wear = np.lexsort((erases.sum(axis=1), erases.max(axis=1)))
        return Span(first=int(firsts[by_wear[-1 if resting else 0]]), count=count)
