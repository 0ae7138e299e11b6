"""The firmware image for the nRF52840."""
