from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixie import plain
from pixie.datasets.hashing import hash_of

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.builds(lambda digits, power: digits * 10.0**power, st.integers(-999, 999), st.integers(-12, 24)),
    st.text(st.characters(max_codepoint=0x80)),
    st.text(st.characters()),
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner), max_leaves=4
)


def by_standard_library(values):
    return sha256(plain.dumps_sorted(values).encode()).hexdigest()


@settings(max_examples=400, derandomize=True, deadline=None)
@given(VALUES)
def test_any_value_has_the_hash_that_stored_ids_have(value):
    assert hash_of((value,)) == by_standard_library((value,))


@pytest.mark.parametrize(
    "value", [1e-4, 1e-5, 1.5e-7, 1e15, 1e16, -0.0, 2**64, "\x7f", "\ud800", "é", "\x1f\b/"]
)
def test_values_that_libraries_write_differently(value):
    assert hash_of(({"b": value, "a": [value]},)) == by_standard_library(({"a": [value], "b": value},))
