"""Typer commands that check their own values, and write their own help.

Typer would import Pydantic to convert them, which takes longer than a whole run. Here each value
goes as typed to its option's callback in options.py.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperGroup

from attncalc.locales import Language, default_language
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


class _Shared:
    name: str | None

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = _unconverted(super().get_params(ctx))  # type: ignore[misc]
        if ctx.resilient_parsing:  # a shell shows each option's help as it completes
            from attncalc.cli.help import described

            parameters = list(map(copy, parameters))
            for parameter in parameters:
                parameter.help = described(str(self.name), parameter, Language(default_language()))
        return parameters

    def get_short_help_str(self, limit: int = 45) -> str:
        from attncalc.cli.help import summary

        return summary(str(self.name), Language(default_language()))

    def get_help(self, ctx: Any) -> str:
        from attncalc.cli.help import help_text

        terminal = ctx.obj
        charset = terminal.medium().charset(terminal.language.code)
        return "\n".join(map(charset.text, help_text(self, ctx, terminal.language).split("\n")))


class Command(_Shared, TyperCommand):
    pass


class Group(_Shared, TyperGroup):
    pass
