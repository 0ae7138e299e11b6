"""Building and running users' programs."""

import subprocess
from contextlib import closing
from pathlib import Path

import needs
from stapes_agent.emulator.bare import BareChip
from stapes_firmware.image.linker import link

PREFIXES = ("wake", "Words2")
WARNINGS = (
    "-Wall -Wextra -Wpedantic -Wshadow -Wundef -Wdouble-promotion -Wconversion -Wcast-align -Werror"
)
M4 = "-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard"


def run(*command, cwd=None):
    """What it printed. A warning, which goes to stderr, fails."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def call_on_m4(function, objects):
    """What it returns in the emulator, linked with newlib."""
    gcc = [needs.program("arm-none-eabi-gcc"), *M4.split()]
    system = [Path(run(*gcc, f"-print-file-name=lib{name}.a").strip()) for name in ("c", "gcc")]
    program = link({}, [], function, 4096, [*objects, *system])
    with closing(BareChip(program, 4096)) as chip:
        chip.enter(program.entry_address, 0)
        return chip.finish()
