"""The class through which pixie runs an app."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

Args = TypeVar("Args")


class Runnable(Generic[Args]):
    """Define `run(self, args)`. Each method may be sync or async; all but `run` are called once per dataset."""

    @classmethod
    def create(cls) -> Any:
        return cls()

    def setup(self) -> Any:
        """Open what the entries share."""

    def run(self, args: Args) -> Any:
        """Run the app for one entry. `args` is its `input_data`, validated into the annotation."""
        raise NotImplementedError

    def teardown(self) -> Any:
        """Close what `setup` opened."""
