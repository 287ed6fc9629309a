"""Objects that pass for another one, with a few of its methods replaced."""

from __future__ import annotations

from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Python looks these up on the class, so `__getattr__` never sees them.
_SPECIAL = (
    "call repr str bool len iter next aiter anext contains getitem setitem delitem eq hash lt le gt ge "
    "enter exit aenter aexit or ror and rand add radd sub mul matmul rshift lshift"
)


class Proxy:
    __slots__ = ("_pixie_replaced", "_pixie_target")

    def __init__(self, target: Any, replaced: dict[str, Any]) -> None:
        object.__setattr__(self, "_pixie_target", target)
        object.__setattr__(self, "_pixie_replaced", replaced)

    def __getattr__(self, name: str) -> Any:
        if name in Proxy.__slots__:  # asked of a half-built copy
            raise AttributeError(name)
        return self._pixie_replaced.get(name) or getattr(self._pixie_target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._pixie_target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._pixie_target, name)

    def __dir__(self) -> list[str]:
        return dir(self._pixie_target)

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError("a wrapped object cannot be pickled or copied; wrap it where it is used")

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._pixie_target.__class__

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._pixie_target)


def _forwarding(name: str) -> Any:
    def method(self: Proxy, *args: Any, **kwargs: Any) -> Any:
        if replacement := self._pixie_replaced.get(name):
            return replacement(*args, **kwargs)
        target = self._pixie_target
        result = getattr(type(target), name)(target, *args, **kwargs)
        return self if result is target else result

    return method


async def _call_async(self: Proxy, *args: Any, **kwargs: Any) -> Any:
    return await self._pixie_replaced["__call__"](*args, **kwargs)


async def _enter_async(self: Proxy) -> Any:
    entered = await self._pixie_target.__aenter__()
    return self if entered is self._pixie_target else entered


@lru_cache(maxsize=256)
def _proxy_class(kind: type, is_async: bool) -> type[Proxy]:
    names = [f"__{name}__" for name in _SPECIAL.split()]
    methods = {name: _forwarding(name) for name in names if any(name in vars(base) for base in kind.__mro__)}
    if "__aenter__" in methods:
        methods["__aenter__"] = _enter_async
    if is_async:  # frameworks look at `__call__` to learn whether to await
        methods["__call__"] = _call_async
    return type(kind.__name__, (Proxy,), {"__slots__": (), **methods})


def proxy(target: Any, replaced: dict[str, Any], *, is_async: bool = False) -> Any:
    kind: Any = type(target)
    return _proxy_class(kind, is_async)(target, replaced)


def callable_proxy(target: Any, stand_in: Any, *, is_async: bool) -> Any:
    return proxy(target, {"__call__": stand_in, "__wrapped__": target}, is_async=is_async)
