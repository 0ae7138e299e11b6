"""Generates Cortex-M4 assembly. docs/compiler.md describes the kernels."""
