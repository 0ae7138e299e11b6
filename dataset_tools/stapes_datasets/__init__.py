"""Read, split and synthesise sets of recordings."""
