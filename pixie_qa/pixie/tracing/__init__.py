"""Traces: the record of one real run, on disk."""
