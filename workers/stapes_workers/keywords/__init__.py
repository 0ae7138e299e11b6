"""Training for keywords in a stream, and scoring on streams."""
