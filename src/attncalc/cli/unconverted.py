"""Typer commands that check their own values.

Typer would import Pydantic to convert them, which takes longer than a whole run. Here each value
goes as typed to its option's callback in options.py.
"""

from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from attncalc.messages import InputError


def _as_typed(parameter: Any) -> Callable[[Any, Any], Any]:
    def process_value(context: Any, value: Any) -> Any:
        if value is None and parameter.required:
            raise InputError("cli.missing-argument", name=parameter.metavar)
        if value is None or parameter.callback is None:
            return value
        return parameter.callback(context, parameter, value)

    return process_value


def _unconverted(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        vars(parameter)["process_value"] = _as_typed(parameter)
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unconverted(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _unconverted(super().get_params(ctx))
