"""PySpark's exceptions, and the one for what `bucketry.spark` lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from bucketry import BucketryError, InvalidError

# Bucketry sorts its errors by cause and Spark by phase, so each of these must catch them all.
PySparkException = AnalysisException = ParseException = BucketryError


class UnsupportedError(InvalidError, NotImplementedError):
    """A part of PySpark that `bucketry.spark` lacks."""

    def __init__(self, what: str, advice: str = "docs/python.md lists what is.") -> None:
        super().__init__(what, advice)

    def __str__(self) -> str:
        return "{} is not supported by bucketry.spark. {}".format(*self.args)


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and imports behave."""


def missing_from(owner: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` that names what was asked for."""

    def missing(name: str) -> NoReturn:
        raise UnsupportedAttributeError(f"{owner}.{name}")

    return missing


def refuse_arguments(method: str, arguments: dict[str, object]) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise UnsupportedError(f"The argument '{name}' of {method}")


class Subset:
    """A class with only some of the members of its namesake in PySpark."""

    # Hidden from type checkers, so that they still report a missing member.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            missing_from(type(self).__name__)(name)
