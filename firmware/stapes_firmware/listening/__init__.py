"""Listening to a stream without end: its C, its image, and the same C on the host."""
