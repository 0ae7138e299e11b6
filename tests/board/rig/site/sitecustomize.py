"""On PYTHONPATH, this plugs a process into the rig: the list of USB ports, and SEGGER's library."""

import os
import sys
import threading
import time
from functools import partial
from multiprocessing.connection import Client

import pylink
from serial.tools import list_ports

_local = threading.local()


def ask_rig(serial, method, *arguments, **options):
    if not hasattr(_local, "connection"):
        _local.connection = Client(os.environ["STAPES_TEST_RIG"])
    _local.connection.send((serial, method, arguments, options))
    error, result = _local.connection.recv()
    if error:
        raise pylink.JLinkException(error)
    return result


class JLink:
    version = "8.10"

    def __init__(self, **_):
        if not ask_rig(None, "has_library"):
            raise TypeError("Expected to be given a valid DLL.")
        self._serial = None

    def connected_emulators(self):
        return ask_rig(None, "emulators")

    def open(self, serial):
        ask_rig(serial, "open")
        self._serial = serial

    def opened(self):
        return self._serial is not None

    def close(self):
        self._serial = None

    def disable_dialog_boxes(self):
        pass

    def __getattr__(self, method):
        return partial(ask_rig, self._serial, method)


pylink.JLink = JLink
list_ports.comports = partial(ask_rig, None, "comports")
if "stapes_agent.hardware.pyocd_process" in sys.orig_argv:
    time.sleep = lambda _: None  # the rig's chip is out of reset at once
