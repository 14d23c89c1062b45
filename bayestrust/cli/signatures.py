"""Typer makes options from a function's signature, so a decorator that adds some rewrites it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

type Command = Callable[..., Any]


def keyword_parameters(command: Command) -> list[inspect.Parameter]:
    """The command's parameters, made keyword-only so that others can be added in any order."""
    found = inspect.signature(command, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in found]


def with_signature(command: Command, run: Any, parameters: list[inspect.Parameter]) -> Command:
    """`run` under the name and help of `command`, with the signature that Typer should see."""
    functools.update_wrapper(run, command)
    run.__signature__ = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
