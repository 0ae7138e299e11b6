"""A set of recordings as keywords, unknown words and noise."""
