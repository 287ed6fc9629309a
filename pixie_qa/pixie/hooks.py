"""Everything that is patched into a process once it first tests or records. `import pixie` does none of it."""

from __future__ import annotations

from pixie.instrument import watching


def install() -> None:
    """Call before opening a scope. Calling it again costs next to nothing."""
    watching.start()
