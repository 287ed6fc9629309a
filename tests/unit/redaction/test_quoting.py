"""A secret is also found in text that was quoted for a URL."""

import json
from functools import partial
from urllib.parse import quote, quote_plus

import pytest

from pixie.llm.recordings.matching import Matcher
from pixie.redaction import configure, may_hold_secret, redact_text
from support.credentials import FIELDS, TEXTS, VALUE

PLANTED = [*(text.format(VALUE) for text in TEXTS), *(json.dumps(field(VALUE)) for field in FIELDS)]


def key(text):
    return Matcher().key({"method": "POST", "path": "/", "body": {"input": text}})


@pytest.mark.parametrize("quoted", [quote, quote_plus, partial(quote, safe="")])
def test_a_quoted_secret_is_removed_and_its_request_still_matches(quoted):
    for text in PLANTED:
        sent = f"Open /go?to={quoted(text)}&é=1"
        stored = redact_text(sent)
        assert may_hold_secret(sent) and VALUE[-9:] not in stored and redact_text(stored) == stored, text
        assert key(stored) == key(f"Open /go?to={quoted(redact_text(text))}&é=1"), text


def test_the_users_patterns_see_through_quoting():
    configure([r"\w+@shop\.test"])
    try:
        assert redact_text("/find?who=to%3A+ada%40shop.test") == "/find?who=to%3A+[redacted]"
    finally:
        configure([])


@pytest.mark.parametrize(
    "text",
    [
        "/go?to=https%3A%2f%2Fshop.test/a+b%20%C3%A9%FF",
        "5%3 of 20%20% %zz%",
        "https://wiki.test/The_Secret%3A_Dare_to_Dream_2020",
        "/search?q=bearer+bonds-1990s-history",
        pytest.param("".join(f"%{'25' * times}3A" for times in range(600)), id="quoted 600 times"),
    ],
)
def test_other_quoted_text_stays_as_it_is(text):
    assert redact_text(text) == text


def test_an_ordinary_link_is_not_searched_slowly():
    assert not may_hold_secret("https://shop.test/s?q=caf%C3%A9%20menu&next=https%3A%2F%2Fa.test")
