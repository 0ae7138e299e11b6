"""Checks all that an agent needs, in the order that it needs it, and says how to put each right."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal

import psutil

from stapes_agent.boards import EmulatedBoard
from stapes_agent.calibrate import MODELS, measure_model
from stapes_agent.hardware import usb
from stapes_agent.hardware.board import RealBoard
from stapes_agent.hardware.flasher import LockedError
from stapes_agent.hardware.setup import BoardSetup
from stapes_agent.measure import check_board
from stapes_core.errors import StapesError
from stapes_core.message import Message
from stapes_firmware import tflm
from stapes_firmware.tflm.installation import TflmSettings

State = Literal["ok", "note", "skipped", "failed"]


class Finding(Message):
    subject: str
    check: str
    state: State
    detail: str


_Check = Callable[[], tuple[State, str]]


def examine(setups: Sequence[BoardSetup], may_overwrite: bool) -> Iterator[Finding]:
    """Flashes only a chip that an agent has flashed before, unless it `may_overwrite`."""
    yield _run("this machine", "compiled engine", _compiled_engine)
    yield _run("this machine", "tflm engine", _tflm_engine)
    if not setups:
        yield Finding(
            subject="this machine",
            check="boards",
            state="failed",
            detail="no nRF52840 DK is plugged in. Use the USB socket on the board's short edge, "
            "and turn its power switch on. `device-agent --emulate` needs none",
        )
    for setup in setups:
        with ExitStack() as exits:
            failed = None
            for name, check in _BoardChecks(setup, may_overwrite, exits).in_order().items():
                finding = (
                    Finding(subject=setup.name, check=name, state="skipped", detail=failed)
                    if failed
                    else _run(setup.name, name, check)
                )
                if finding.state == "failed":
                    failed = f"put the {name} right first"
                yield finding


def _run(subject: str, name: str, check: _Check) -> Finding:
    try:
        state, detail = check()
    except (StapesError, OSError) as error:
        state, detail = "failed", str(error)
    return Finding(subject=subject, check=name, state=state, detail=detail)


def _compiled_engine() -> tuple[State, str]:
    with closing(EmulatedBoard()) as board:
        measure_model(board, next(iter(MODELS)))
    return "ok", "a model was built, and ran on the emulated board"


def _tflm_engine() -> tuple[State, str]:
    if not TflmSettings().library:
        return "note", "not set up; only `--engine tflm` needs it. See docs/engines.md"
    tflm.check()
    return "ok", f"{TflmSettings().library} links"


class _BoardChecks:
    def __init__(self, setup: BoardSetup, may_overwrite: bool, exits: ExitStack) -> None:
        self._setup, self._may_flash, self._exits = setup, may_overwrite, exits
        self._board = RealBoard(setup)
        self._locked: LockedError | None = None

    def in_order(self) -> dict[str, _Check]:
        return {
            "permissions": self._permissions,
            "meter": self._meter,
            "probe": self._probe,
            "lock": self._lock,
            "flash wear": self._wear,
            "serial line": self._serial_line,
            "meter's wiring": self._meter_wiring,
        }

    def _permissions(self) -> tuple[State, str]:
        port = usb.present_port(self._setup)
        if not os.access(port, os.R_OK | os.W_OK):
            return "failed", (
                f"you may not use {port}. Run `sudo usermod -aG {Path(port).group()} $USER`, and "
                "log in again"
            )
        self._exits.enter_context(usb.reserved(self._setup))
        self._exits.enter_context(closing(self._board))
        if any(each.info["name"] == "ModemManager" for each in psutil.process_iter(["name"])):
            return "note", (
                f"ModemManager may hold {port} for a while after it is plugged in. "
                "`sudo systemctl disable --now ModemManager` stops that"
            )
        return "ok", f"{port} is yours to use"

    def _meter(self) -> tuple[State, str]:
        if not self._board.meter:
            found = "".join(f". For PPK2 {each}, add `--meter {each}`" for each in usb.meters())
            return "note", f"none is given, so energy is modelled{found}"
        self._board.meter.power_on()
        return "ok", f"PPK2 {self._setup.meter_serial} supplies {self._setup.supply_v:g} V"

    def _probe(self) -> tuple[State, str]:
        try:
            self._ledger = self._board.connect(careful=True)
        except LockedError as error:
            self._locked = error
            return "ok", f"{self._setup.flasher} reaches the chip"
        self._may_flash |= self._board.holds_launcher()
        self._board.restart()
        return "ok", f"{self._setup.flasher} reaches chip {self._board.device_id:016x}"

    def _lock(self) -> tuple[State, str]:
        return ("failed", str(self._locked)) if self._locked else ("ok", "the chip is open")

    def _wear(self) -> tuple[State, str]:
        self._ledger.check_life_left()
        return "ok", f"{self._ledger.wear.used_share:.2%} of the budget; see {self._ledger.path}"

    def _serial_line(self) -> tuple[State, str]:
        if not self._may_flash:
            return "skipped", "its test replaces the chip's firmware: add --port and --overwrite"
        try:
            check_board(self._board, with_meter=False)
        except StapesError as error:
            return "failed", (
                f"{error}. Close any terminal on the port, and set SW6 to DEFAULT. If the probe "
                "has two ports, try the other"
            )
        passed = "the self-test ran: flash, RAM, crystal, cycle counter and timer are sound"
        if self._board.fallbacks:
            return "note", (
                f"{passed}. But flashing worked only at the second try, in a mode that is about "
                f"five times slower ({self._board.fallbacks[-1]}). If that stays so, update "
                "SEGGER's software, or try the other --flasher"
            )
        return "ok", passed

    def _meter_wiring(self) -> tuple[State, str]:
        if not (self._board.meter and self._may_flash):
            return "skipped", "it needs a meter, and the serial line's test"
        figures = check_board(self._board)
        current_ma = figures.energy_mj / figures.latency_ms / self._setup.supply_v * 1e3
        return "ok", f"the running chip draws {current_ma:.2f} mA"
