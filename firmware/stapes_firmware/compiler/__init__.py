"""Turns an int8 graph into plain C and Cortex-M4 assembly, with a static memory plan."""

from stapes_firmware.compiler.host import HostNetwork

__all__ = ["HostNetwork"]
