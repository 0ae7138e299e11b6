"""Trains a chain the paper's way. Its modules need the extra `paper`."""
