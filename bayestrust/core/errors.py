"""The package's errors and warnings."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The input is wrong or ambiguous. The message names the cause and the place."""


class LimitError(InputError):
    """The input is past a stated limit. The message gives the size and the remedy."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the command."""


class DataWarning(UserWarning):
    """The data is usable, but perhaps not what was meant."""


class ConvergenceWarning(UserWarning):
    """A sampled result failed its own diagnostics."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}: in the bayestrust checkout, run pip install ".[{extra}]"'
        ) from error
