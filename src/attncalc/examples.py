"""The problem files of `configs/`, which the wheel carries."""

from pathlib import Path

from attncalc.document import Document, Paragraph, Table
from attncalc.locales import Language


def example_files() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "configs"
    if not (folder / "sentence.yaml").exists():  # a source checkout
        folder = package.parents[1] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def listing(language: Language) -> Document:
    rows = [[name, language.text(f"cli.example-{name}")] for name in example_files()]
    table = Table("", language.texts("cli.example-", "name shows"), rows)
    return Document("", language.code, [table, Paragraph(language.say("cli.example-use"), "note")])
