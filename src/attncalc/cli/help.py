"""--help, in the user's language, with columns that line up in Chinese too."""

import re
import shutil
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len

from attncalc.cli.commands import COMMANDS
from attncalc.locales import Language, catalogue
from attncalc.messages import Message

_WIDEST = 80
_OF_OUTPUT = {
    "--decimals",
    "--figures",
    "--full",
    "--format",
    "--json",
    "--output",
    "--lang",
    "--ascii",
}


def _name(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    names = sorted(parameter.opts, key=len)
    value = f" {parameter.metavar}" if parameter.metavar else ""
    return " / ".join([", ".join(names), *parameter.secondary_opts]) + value


def summary(command: str, language: Language) -> str:
    return language.text(f"help.command-{command}")


def described(command: str, parameter: Any, language: Language) -> str:
    is_argument = parameter.param_type_name == "argument"
    name = (
        parameter.metavar.split()[0].lower().rstrip(".")
        if is_argument
        else max(parameter.opts, key=len)[2:]
    )
    key = f"{command}-{name}" if f"{command}-{name}" in catalogue("help") else name
    text = language.text(f"help.{key}")
    choices = parameter.metavar == "NAME" and not is_argument and parameter.help
    if choices and all(choice in text for choice in choices.split(", ")):
        return text
    return language.text("help.choices", text=text, names=choices) if choices else text


def _wrapped(text: str, width: int) -> Iterator[str]:
    line = ""
    # Chinese may break after any character, but not before its punctuation.
    for piece in re.findall(r" *(?:[!-~]+|.)[，。；：、）]?", text):
        if line and cell_len(line + piece) > width:
            yield line
            line, piece = "", piece.lstrip()
        line += piece
    yield line


def _columns(rows: list[tuple[str, str]], left: int, width: int) -> Iterator[str]:
    for name, text in rows:
        for number, line in enumerate(_wrapped(text, max(20, width - left))):
            yield f"  {'' if number else name}".ljust(left) + line


def help_text(command: Any, context: Any, language: Language) -> str:
    name, width = command.name, min(_WIDEST, shutil.get_terminal_size().columns) - 1
    parameters, commands = command.get_params(context), list(getattr(command, "commands", ()))
    sections: dict[str, list[tuple[str, str]]] = {
        group: [(other, summary(other, language)) for other in names if other in commands]
        for group, names in COMMANDS.items()
    }
    sections |= {"arguments": [], "options": [], "output": []}
    for parameter in parameters:
        kind = (
            "output" if _OF_OUTPUT.intersection(parameter.opts) else f"{parameter.param_type_name}s"
        )
        sections[kind].append((_name(parameter), described(name, parameter, language)))

    arguments = [p for p in parameters if p.param_type_name == "argument"]
    usage = [context.command_path, *[language.text("help.word-command")] * bool(commands)]
    usage += [_name(p) if p.required else f"[{_name(p)}]" for p in arguments]
    usage.append(language.text("help.word-options"))
    lines = [language.text("help.title-usage", line=" ".join(usage))]
    for key in (f"command-{name}", f"more-{name}"):
        if key in catalogue("help"):
            text = Message(f"help.{key}").text(language)
            lines += ["", *(f"  {line}" for line in _wrapped(text, width - 2))]
    lines += ["", language.text("help.title-example"), f"  {language.text(f'help.try-{name}')}"]
    for kind, rows in sections.items():
        aligned = commands if kind in COMMANDS else [name for name, _ in rows]
        if rows:
            left = max(map(len, aligned)) + 4
            lines += ["", language.text(f"help.title-{kind}"), *_columns(rows, left, width)]
    return "\n".join(lines)
