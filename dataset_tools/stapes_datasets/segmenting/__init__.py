"""Cutting a long recording into labelled clips."""
