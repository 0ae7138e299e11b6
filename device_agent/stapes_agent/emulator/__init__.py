"""An nRF52840 in Unicorn, with a model of the cycles that it would take."""
