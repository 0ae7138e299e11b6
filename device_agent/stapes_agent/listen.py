"""Plays a stream to the listening image on the emulated chip, and reads what it prints."""

from collections.abc import Iterable
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from stapes_agent.emulator.listening_chip import ListeningChip
from stapes_agent.faults import FirmwareError
from stapes_core.listening import LINES_VERSION, Emulated, Event, Microphone, Overrun


def listen_emulated(
    flash: bytes, chunks: Iterable[NDArray[np.int16]], wiring: Microphone
) -> tuple[list[Event], Emulated]:
    """`chunks` are mono at 16 kHz. Samples after the last whole block are not heard."""
    with closing(ListeningChip(flash, wiring, chunks)) as chip:
        chip.listen()
        events, overruns = read_lines(bytes(chip.line_out))
        return events, Emulated(
            awake_cycles=chip.awake_cycles, asleep_cycles=chip.asleep_cycles, overruns=overruns
        )


def read_lines(printed: bytes) -> tuple[list[Event], list[Overrun]]:
    events, overruns = [], []
    for line in printed.decode(errors="replace").removesuffix("\r\n").split("\r\n"):
        try:
            match line.split(" ", 3):
                case ["heard", time_s, score, label]:
                    events.append(Event(time_s=float(time_s), label=label, score=float(score)))
                case ["overrun", time_s, lost]:
                    overruns.append(Overrun(time_s=float(time_s), lost_samples=int(lost)))
                case ["listening", version]:
                    if int(version) != LINES_VERSION:
                        raise FirmwareError(
                            f"printed lines of version {version}, and this Stapes reads version "
                            f"{LINES_VERSION}: run `stapes listener BUNDLE -o BUNDLE`"
                        )
                case _:
                    raise ValueError
        except ValueError as error:
            raise FirmwareError(f"printed {line!r}") from error
    return events, overruns
