"""Turns an int8 graph into plain C and Cortex-M4 assembly, with a static memory plan."""

from stapes_firmware.compiler.folder import write_network
from stapes_firmware.compiler.host import HostNetwork
from stapes_firmware.compiler.sources import (
    CompiledLayer,
    CompiledNetwork,
    NetworkCost,
    compile_network,
    estimate_network,
)

__all__ = [
    "CompiledLayer",
    "CompiledNetwork",
    "HostNetwork",
    "NetworkCost",
    "compile_network",
    "estimate_network",
    "write_network",
]
