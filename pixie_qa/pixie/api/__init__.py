"""pixie from Python and from pytest."""
