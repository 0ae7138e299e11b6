"""Real boards: finding them on USB, flashing them, sparing their flash, and their meters."""
