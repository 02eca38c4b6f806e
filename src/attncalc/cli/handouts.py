"""Send a quiz's papers to standard output or into a folder."""

import json
from pathlib import Path

from attncalc.cli import streams
from attncalc.cli.output import SUFFIXES, Destination, rendered, write_text
from attncalc.messages import InputError, Message
from attncalc.quiz import papers
from attncalc.quiz.draws import Exercise
from attncalc.writing import yaml_lines


def print_one(exercise: Exercise, format_name: str | None, key: bool) -> None:
    destination = Destination(format_name, False, None)
    if format_name == "json":
        answers = {"answers": papers.key_answers(exercise)} if key else {}
        destination.json({**papers.problem_object(exercise), **answers})
    elif key or format_name:
        destination.document((papers.worked_key if key else papers.worksheet)(exercise))
    else:
        streams.write(papers.problem_file(exercise).encode())


def _files(exercise: Exercise, folder: Path, name: str, format_name: str | None) -> dict[Path, str]:
    """Keys and worksheets have folders of their own, so that the problems can be handed out."""
    paper = "markdown" if format_name in (None, "json") else format_name or ""
    suffix = SUFFIXES[paper][0]
    answers = "\n".join(yaml_lines({"answers": papers.key_answers(exercise)})) + "\n"
    if format_name == "json":
        problem = {folder / f"{name}.json": json.dumps(papers.problem_object(exercise)) + "\n"}
    else:
        problem = {folder / f"{name}.yaml": papers.problem_file(exercise)}
    return {
        **problem,
        folder / "worksheets" / f"{name}{suffix}": rendered(papers.worksheet(exercise), paper),
        folder / "keys" / f"{name}{suffix}": rendered(papers.worked_key(exercise), paper),
        folder / "keys" / f"{name}.yaml": answers,
    }


def write_all(exercises: list[Exercise], output: str, format_name: str | None) -> None:
    folder, files = Path(output), {}
    if folder.suffix.lower() in (".yaml", ".yml", *(s for own in SUFFIXES.values() for s in own)):
        raise InputError("quiz.folder", path=output)
    digits = max(2, len(str(len(exercises))))
    for number, exercise in enumerate(exercises, 1):
        files.update(_files(exercise, folder, f"quiz-{number:0{digits}}", format_name))
    try:
        for path, text in files.items():  # a problem file may hold someone's answers by now
            if path.exists() and path.read_bytes() != text.encode():
                raise InputError("quiz.exists", path=path)
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("cli.cannot-write", path=output, cause=error.strerror) from None
    for path, text in files.items():
        write_text(path, text)
    streams.notify(Message("quiz.wrote", count=len(exercises), path=folder))
