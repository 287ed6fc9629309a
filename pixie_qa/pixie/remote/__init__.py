"""Carrying an entry into child processes and servers. This package touches the standard library only."""
