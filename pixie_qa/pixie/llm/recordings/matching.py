"""When two requests count as the same one."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby, repeat
from typing import Any
from urllib.parse import quote

from pixie import files, plain, redaction
from pixie.errors import UsageError
from pixie.llm.providers.registry import comparable_path
from pixie.llm.recordings.packing import CONVERSATION_KEYS
from pixie.model.exchanges import Request
from pixie.plain import JsonObject

IGNORED = "[ignored]"
_STEP = re.compile(r"""(\.\.|\.)([^.\[\]]+)|\[(?:(\d+|\*)|'([^']*)'|"([^"]*)")\]""")
_ANY_DEPTH = object()
_QUOTED_MARK = quote(redaction.REDACTED)
"""What an app sends when it puts a redacted input into a URL."""
_SAMPLE = "aB3" * 11
"""A value that counts as a secret under a secret's name, and nowhere else."""


class Matcher:
    """`rules` are `llm_ignore`: JSON paths into the body, which start with `$`, and regular expressions."""

    def __init__(self, rules: Iterable[str] = ()) -> None:
        self.rules = tuple(rules)
        self._paths = [_parse_path(rule) for rule in self.rules if rule.startswith("$")]
        self._patterns = [_compile(rule) for rule in self.rules if not rule.startswith("$")]

    def normalised(self, request: Request) -> Request:
        """Return the request without secrets and ignored parts, and with parallel tool results in one order."""
        body = request["body"]
        if _QUOTED_MARK in (text := plain.dumps(body)):
            body = plain.loads(text := text.replace(_QUOTED_MARK, redaction.REDACTED))
        if redaction.may_hold_secret(text):
            body = redaction.redact(body)
        if self.rules:
            body = plain.copy(body)
            for path in self._paths:
                _remove(body, path)
            body = self._masked(body)
        options, body = request.get("options", {}), _with_ordered(body, CONVERSATION_KEYS)
        return {**request, "path": comparable_path(request["path"]), "options": options, "body": body}

    def text(self, request: Request) -> str:
        return plain.dumps_sorted(self.normalised(request))

    def key(self, request: Request) -> str:
        """Return a hash of the text, or the text itself if `differs_only_in_secrets` may need it."""
        text = self.text(request)
        return text if redaction.REDACTED in text else files.digest(text.encode())

    def key_among(self, request: Request, known: Collection[str]) -> str:
        """Return the known key that the request matches, or else its own."""
        if (own := self.key(request)) in known or not known:
            return own
        variants: list[Request] = [request, {**request, "options": None}]  # format 1 did not record options
        if (key := self.key(variants[1])) in known:
            return key
        with_secrets = [key for key in known if redaction.REDACTED in key]
        texts = list(map(self.text, variants)) if with_secrets else []
        return next(
            (key for key in with_secrets for text in texts if differs_only_in_secrets(key, text)), own
        )

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        for pattern in self._patterns if isinstance(value, str) else ():
            value = pattern.sub(lambda found: found[0] and IGNORED, value)
        return value


def differs_only_in_secrets(recorded_key: str, key: str) -> bool:
    """Where the recording had a secret, this machine may have a stand-in such as `test`, or nothing."""
    if redaction.REDACTED not in recorded_key:
        return False
    local = (value for name, value in os.environ.items() if redaction.looks_secret(name, "0a" * 16))
    stand_ins = {
        redaction.REDACTED,
        "None",
        "",
        *(one for value in local for one in redaction.spellings(value)),
    }
    return _stands_in(_with_gaps(recorded_key), plain.loads(key), "|".join(map(re.escape, stand_ins)))


@lru_cache(maxsize=256)
def _with_gaps(recorded_key: str) -> Any:
    """The request, with a mark only where the place shows a secret, as after `token=`, and `_SAMPLE` for others."""
    return redaction.redact_without_patterns(plain.loads(recorded_key.replace(redaction.REDACTED, _SAMPLE)))


def _stands_in(recorded: Any, sent: Any, stand_ins: str) -> bool:
    """Whether `sent` is `recorded` with other secrets. A mark stands for any value, `_SAMPLE` for `stand_ins`."""
    if redaction.is_all_secret(recorded) and (sent is None or isinstance(sent, str)):
        return True
    if isinstance(recorded, dict) and isinstance(sent, dict):
        parts = {key.replace(_SAMPLE, redaction.REDACTED): part for key, part in recorded.items()}
        return sent.keys() <= parts.keys() and all(
            _stands_in(part, sent[key], stand_ins) if key in sent else redaction.is_all_secret(part)
            for key, part in parts.items()
        )
    if isinstance(recorded, list) and isinstance(sent, list):
        return len(recorded) == len(sent) and all(map(_stands_in, recorded, sent, repeat(stand_ins)))
    has_gaps = isinstance(recorded, str) and (_SAMPLE in recorded or redaction.REDACTED in recorded)
    if not has_gaps or not isinstance(sent, str) or recorded == sent:
        return plain.same(recorded, sent)
    mark = re.escape(redaction.REDACTED)
    any_value = rf"""(?:{stand_ins}|[^\s"'&;]{{1,200}})"""
    pattern = re.sub(redaction.in_quotes(mark), r"(?:\g<0>|null|None)", re.escape(recorded))
    pattern = pattern.replace(mark, any_value).replace(_SAMPLE, f"(?:{stand_ins})")
    return re.fullmatch(pattern, sent) is not None


def _compile(rule: str) -> re.Pattern[str]:
    try:
        return re.compile(rule)
    except (re.error, OverflowError) as error:
        raise UsageError(
            f"llm_ignore: {rule!r}: {error}", "Write a regular expression, or a JSON path such as $.metadata."
        ) from None


def _parse_path(rule: str) -> list[Any]:
    steps: list[Any] = []
    position = 1
    while found := _STEP.match(rule, position):
        steps += [_ANY_DEPTH] * (found[1] == "..") + [found[found.lastindex or 0]]
        position = found.end()
    if position < len(rule) or not steps:
        raise UsageError(
            f"llm_ignore: {rule!r} is not a JSON path that pixie reads (from character {position + 1})",
            "Use names, indexes and wildcards: $.metadata.user_id, $.messages[*].name, $..cache_control.",
        )
    return steps


def _remove(value: Any, path: list[Any]) -> None:
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    step, *rest = path
    if step is _ANY_DEPTH:
        for key in keys:
            _remove(value[key], path)
        _remove(value, rest)
        return
    for key in keys:
        if step in ("*", str(key)):
            if rest:
                _remove(value[key], rest)
            elif isinstance(value, dict):
                del value[key]
            else:
                value[key] = IGNORED


def _answered_call(item: Any) -> str | None:
    if not isinstance(item, dict):
        return None
    inner = item.get("toolResult") or item.get("functionResponse")  # Bedrock's and Gemini's
    if isinstance(inner, dict):
        call_id = inner.get("toolUseId") or inner.get("id") or inner.get("name")
    else:
        call_id = (
            item.get("tool_use_id") or item.get("tool_call_id") or ("output" in item and item.get("call_id"))
        )
    return str(call_id) if call_id else None


def _in_order(items: list[Any]) -> list[Any]:
    ordered: list[Any] = []
    for are_results, run in groupby(items, lambda item: _answered_call(item) is not None):
        for item in sorted(run, key=lambda item: _answered_call(item) or "") if are_results else run:
            ordered.append(_with_ordered(item, ("content", "parts")) if isinstance(item, dict) else item)
    return ordered


def _with_ordered(holder: JsonObject, keys: Iterable[str]) -> JsonObject:
    return holder | {key: _in_order(holder[key]) for key in keys if isinstance(holder.get(key), list)}
