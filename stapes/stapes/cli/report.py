"""`stapes report`."""
