"""A search, as steps from one stored state to the next."""
