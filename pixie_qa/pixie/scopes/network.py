"""Connections made outside any wrap or LLM call: listing them, and refusing those that a run forbids."""

from __future__ import annotations

import re
import socket
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import WeakKeyDictionary

from pixie.errors import MechanicalError
from pixie.model.events import Connection
from pixie.scopes.origin import is_users_work, user_line
from pixie.scopes.scope import Scope, current, enclosing, running_scope
from pixie.scopes.threads import inheriting_thread, inside

if TYPE_CHECKING:
    from ipaddress import IPv4Address, IPv6Address

OWN = "pixie"
"""As the `enclosing` purpose, this marks pixie's own connections and processes."""
_CAPTURING = ("output", "state")

_listed: WeakKeyDictionary[Scope, dict[tuple[str, str], Connection]] = WeakKeyDictionary()


class NetworkRefusedError(MechanicalError):
    """Work reached for an address that `--hermetic` or `--llm replay` forbids."""


class NetworkRule(NamedTuple):
    """Which addresses a scope's work may reach."""

    refuse: Literal["none", "remote", "all"] = "none"
    allow_hosts: Sequence[str] = ()
    """Each is `host` or `host:port`, where the host may hold `*`."""
    is_replaying: bool = False
    """In a replay, only the app's own servers may be reached on loopback, where a local model may be listening too."""

    def refuses(self, host: str, port: int | None, *, spare_loopback: bool = False) -> bool:
        if self.refuse == "none" or ((spare_loopback or self.refuse == "remote") and is_loopback(host)):
            return False
        return not self.allows(host, port)

    def allows(self, host: str, port: int | None) -> bool:
        """Tell whether `allow_hosts` lists the address. A name lookup may have no port, which any port matches."""
        return any(_matches(pattern, _folded(host), port) for pattern in self.allow_hosts)


def is_loopback(host: str) -> bool:
    if address := ip_address(host := _folded(host)):
        return bool(address.is_loopback or address.is_unspecified)
    return host in ("", "localhost") or host.endswith(".localhost")


def address_text(host: str, port: int | None) -> str:
    return host if not port else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _folded(host: str) -> str:
    return host.strip("[]").rstrip(".").lower()


@lru_cache(4096)
def ip_address(host: str) -> IPv4Address | IPv6Address | None:
    """Return the address that `host` spells, or None if it is a name."""
    import ipaddress

    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _matches(pattern: str, host: str, port: int | None) -> bool:
    import fnmatch

    pattern = pattern.strip()
    if "://" in pattern:  # The user pasted a whole URL.
        pattern = pattern.partition("://")[2].partition("/")[0].rpartition("@")[2]
    name, _, digits = pattern.rpartition(":")
    if name and digits.isdecimal() and (":" not in name or name.endswith("]")):
        if port and port != int(digits):
            return False
        pattern = name
    pattern = _folded(pattern)
    if pattern in ("localhost", "127.0.0.1", "::1") and host in ("localhost", "127.0.0.1", "::1"):
        return True
    if re.fullmatch(r"[\d.*]+", pattern) and pattern != "*" and not ip_address(host):
        return False  # A pattern such as 10.* means addresses, and must not match 10.example.com.
    return fnmatch.fnmatchcase(host, pattern)


def watched_scope() -> Scope | None:
    """Return the scope whose rule applies here. None does inside an LLM call or an input that is being recorded."""
    if enclosing.get() not in (None, *_CAPTURING):
        return None
    return running_scope() or current.get()  # Work that outlives its entry is still held to the rule.


def check(scope: Scope, host: str, port: int | None, *, also: str = "") -> None:
    """Raise if the scope's rule refuses this address, which may `also` go by another name."""
    rule = scope.network
    if rule is None or rule.refuse == "none" or rule.allows(host, port) or (also and rule.allows(also, port)):
        return
    is_wrapped = scope.role != "app" or enclosing.get() is not None
    if rule.refuses(host, port, spare_loopback=is_wrapped):
        raise _fail(
            scope, refusal(scope, host, port, "--hermetic" if rule.refuse == "all" else "--llm replay")
        )
    if not rule.is_replaying or not port or scope.owns_port(port):
        return
    error = refusal(scope, host, port, "--llm replay")
    if _is_listening(host, port) and not scope.owns_port(port):
        raise _fail(scope, error)
    # The app may be waiting for its own server to start, which is known by the time that the scope ends.
    scope.at_end.append(lambda: scope.owns_port(port) or scope.fail(error))


def _fail(scope: Scope, error: MechanicalError) -> MechanicalError:
    """Nothing reads the errors of a scope that has ended, so the run gets this one.

    A library's own thread, such as one that sends telemetry, is refused too, but would break runs at random.
    """
    late, work = scope.late if scope.ended and not scope.abandoned else None, scope.background
    if late and (is_users_work() or (work and work.is_watching(inheriting_thread()))):
        late.add_error(scope, error)
    return scope.fail(error)


def refusal(scope: Scope, host: str, port: int | None, flag: str) -> NetworkRefusedError:
    address = address_text(host, port)
    fix = (
        f'add {address if is_loopback(host) else host!r} to "allow_hosts" in the dataset or in [tool.pixie].'
    )
    if scope.role != "app":
        fix = f"To let the evaluator through, {fix}"
    elif enclosing.get() is not None:
        fix = f'Name the wrapped output in the dataset\'s "stub", wrap that call as an input, or {fix}'
    else:
        fix = f'Wrap that call, pixie.wrap(fetch, purpose="input", name="…")(…), or {fix}'
    return NetworkRefusedError(f"{user_line()} reached for {address}, which {flag} refuses", fix)


def _is_listening(host: str, port: int) -> bool:
    try:
        with inside(None, OWN), socket.create_connection((host or "localhost", port), timeout=1):
            return True
    except OSError:
        return False


def note(scope: Scope, host: str, port: int | None, request: str = "") -> Connection | None:
    """List an address with the line that reached it, once. `request` is the method and the path of an HTTP one.

    Inside a wrapped output, only a request that could be an LLM call is listed.
    """
    is_wrapped = enclosing.get() is not None
    if scope.role != "app" or scope.ended:
        return None
    if is_wrapped and (
        not request.startswith("POST ") or not scope.network or scope.network.allows(host, port)
    ):
        return None
    where = user_line()
    event = Connection(
        address=address_text(host, port), where=where, request=request or None, wrapped=is_wrapped
    )
    key = address_text("localhost" if is_loopback(host) else _folded(host), port), where
    listed = _listed.setdefault(scope, {}).setdefault(key, event)
    if listed is event:
        scope.add(event)
    return listed
