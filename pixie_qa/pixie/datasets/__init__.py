"""Datasets: their shape, and reading and editing their files."""
