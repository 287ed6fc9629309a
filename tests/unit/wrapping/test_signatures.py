import inspect
from itertools import combinations, product

import pytest

from pixie.wrapping.signatures import described

FUNCTIONS = [
    lambda: None,
    lambda a, b=2: None,
    lambda a, /, b=2, *, c: None,
    lambda a=1, *rest, c=3: None,
    lambda a, *rest, **more: None,
]
KEYWORDS = [names for count in range(4) for names in combinations("bcd", count)]


def by_inspect(function, args, kwargs):
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    named = {name: list(value) if name == "rest" else value for name, value in bound.arguments.items()}
    return {**named.pop("more", {}), **named}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_form_of_call_is_named_as_inspect_names_it_also_the_second_time(function):
    for first, count, keywords in product((10, 20), range(4), KEYWORDS):
        call = tuple(range(first, first + count)), {name: f"{name}{first}" for name in keywords}
        try:
            expected = by_inspect(function, *call)
        except TypeError:
            with pytest.raises(TypeError):
                described(function).named_arguments(function, *call)
        else:
            assert described(function).named_arguments(function, *call) == expected
