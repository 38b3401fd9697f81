"""Putting our functions in the place of PySpark's."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def replaces(owner: type, name: str | None = None) -> Callable[[Function], Function]:
    """Makes the decorated function the method of `owner` that has its name. It keeps that method's help."""

    def replace(function: Function) -> Function:
        method = name or function.__name__
        if callable(original := getattr(owner, method, None)):
            functools.update_wrapper(function, original)
        setattr(owner, method, function)
        return function

    return replace
