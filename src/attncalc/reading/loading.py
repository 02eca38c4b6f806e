"""The way in for every command: a problem file, or the JSON that another command wrote."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from attncalc.engine import Problem
from attncalc.messages import InputError, Place
from attncalc.reading import limits
from attncalc.reading.context import Context
from attncalc.reading.fields import Fields, distinct_keys, folded, proper_names
from attncalc.reading.formats import SHEET_SUFFIXES, parse_text, tree_of_file
from attncalc.reading.keys import ABOUT_THE_FILE, CHANGEABLE_KEYS, FORMAT, PROBLEM_KEYS
from attncalc.reading.problem.reader import read_problem
from attncalc.reading.syntax.tree import Entries, Items, Node, Scalar, Source


class Loaded(NamedTuple):
    problem: Problem
    context: Context
    name: str
    answers: Node | None = None
    comparisons: tuple[Problem, ...] = ()
    saved: Entries | None = None  # the output of an earlier command
    as_saved: Problem | None = None  # its problem before any option changed it


class Setting(str):
    """The value of `--set`, which is YAML where that of another option is one word."""

    __slots__ = ()

    @classmethod
    def parsed(cls, typed: str) -> tuple[str, "Setting"]:
        """With the proper name of its key."""
        name, _, text = (part.strip() for part in typed.partition("="))
        if not text or not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError("cli.set-form", text=typed[:40])
        return proper_names(PROBLEM_KEYS).get(folded(name), name), cls(text)


def problem_tree(path: Path, context: Context) -> Node:
    if path.suffix.lower() in (*SHEET_SUFFIXES, ".npy", ".npz", ".safetensors"):
        raise InputError("cli.matrix-file", path=path, line=f"x: {{file: {path.name}}}")
    return tree_of_file(path, context)


def require_content(root: Node) -> None:
    if isinstance(root, Scalar) and root.is_empty:
        raise InputError("read.empty", Place(root.source.name))


def require_format(root: Node) -> None:
    """Asked first, since a later format may have keys that this one does not know."""
    version = root.get("format") if isinstance(root, Entries) else None
    if (
        isinstance(version, Scalar)
        and not version.is_null
        and version.text.strip() not in (f"{FORMAT}", f"{FORMAT}.0")
    ):
        raise version.error("read.format", found=version.text[:20], known=FORMAT)


def is_saved(root: Node) -> bool:
    return isinstance(root, Entries) and root.get("command") is not None


def has_questions(root: Node | None) -> bool:
    return isinstance(root, Entries) and not is_saved(root) and root.get("questions") is not None


def questions_of(root: Node) -> list[Node]:
    """Those of a sheet of several. Any other file is one question."""
    if not isinstance(root, Entries) or not has_questions(root):
        return [root]
    require_format(root)
    distinct_keys(root)
    for key, _ in root.pairs:
        if key.text.lower() not in (*ABOUT_THE_FILE, "questions"):
            raise key.error("read.beside-questions", key=key.text)
    listed = root.get("questions") or root
    if not isinstance(listed, Items) or not 0 < len(listed.items) <= limits.QUESTIONS:
        raise listed.error("read.questions-form", limit=limits.QUESTIONS)
    return listed.items


def stated_text(root: Node | None, key: str) -> str:
    node = root.get(key) if isinstance(root, Entries) else None
    return node.text.strip() if isinstance(node, Scalar) and not node.is_null else ""


def _with_options(fields: Fields, options: Mapping[str, str]) -> Fields:
    pairs: list[tuple[Scalar, Node]] = []
    for name, text in options.items():
        if isinstance(text, Setting):
            entry = parse_text(f"{name}: {text}", "--set")
            assert isinstance(entry, Entries)
            pairs += entry.pairs
            continue
        source = Source(f"--{name.replace('_', '-')}")
        pairs.append((Scalar(source, 0, 0, name), Scalar(source, 0, 0, text, '"')))
        if name == "heads" and isinstance(listed := fields.get(name, fields.node), Items):
            if text != str(len(listed.items)):
                raise listed.error("problem.heads-listed", count=len(listed.items))
            pairs.pop()
    changes = Fields(Entries(fields.node.source, fields.node.start, 0, pairs), PROBLEM_KEYS)
    removed = {name for name, text in options.items() if isinstance(text, Setting)} - set(changes)
    return changes.over(fields.only(*(name for name in fields if name not in removed)))


def _comparisons(fields: Fields, context: Context) -> tuple[Problem, ...]:
    if "compare" not in fields:
        return ()
    node = fields["compare"]
    problems = []
    for item in node.items if isinstance(node, Items) else [node]:
        changes = Fields(item, CHANGEABLE_KEYS, "compare")
        problem = read_problem(changes.over(fields), context)
        title = changes.text("title") or ", ".join(changes)
        problems.append(problem._replace(title=title, description=changes.text("description")))
    return tuple(problems)


def load(root: Node, context: Context, options: Mapping[str, str] = {}) -> Loaded:
    """`options` are the command line's, and override the file's keys."""
    require_content(root)
    require_format(root)
    name = root.source.name
    if not isinstance(root, Entries):
        raise root.error("read.not-a-problem")
    if has_questions(root):
        raise root.error("read.several-questions")
    saved = root if is_saved(root) else None
    if saved:
        distinct_keys(saved)
        inner = saved.get("problem")
        if inner is None:
            raise saved.error("read.missing", key="problem")
        root = inner
    for option, hint in context.hints.items():
        if option not in options:
            context.add_warning(hint)
    for doubt in context.doubts if not (options or context.is_marking) else ():
        context.add_warning(doubt)
    if "scale" in options:
        context.scale_remark = None
    fields = Fields(root, PROBLEM_KEYS, "problem")
    as_saved = read_problem(fields, context) if saved else None
    if as_saved and not options:
        problem = as_saved
    else:
        if "causal" in options:
            fields = fields.only(*(name for name in fields if name not in context.page_masks))
        fields = _with_options(fields, options)
        problem = read_problem(fields, context)
    if saved and isinstance(layout := saved.get("layout"), Scalar) and layout.text == "columns":
        problem = problem._replace(layout="columns")
    answers = fields["answers"] if "answers" in fields else None
    return Loaded(problem, context, name, answers, _comparisons(fields, context), saved, as_saved)
