"""The problem files of `configs/`, which the wheel carries."""

from pathlib import Path


def example_files() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "configs"
    if not (folder / "sentence.yaml").exists():  # a source checkout
        folder = package.parents[1] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
