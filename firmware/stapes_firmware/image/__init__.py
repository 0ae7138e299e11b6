"""The firmware image for the nRF52840."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stapes_firmware.image.build import build_image, estimate_image
    from stapes_firmware.image.runtime import Image
else:

    def __getattr__(name: str) -> object:
        """Loads the network compiler only for those who build; the emulator needs none of it."""
        if name not in __all__:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.build"), name)


__all__ = ["Image", "build_image", "estimate_image"]
