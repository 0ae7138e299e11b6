"""Stapes."""
