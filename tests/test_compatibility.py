"""Files that users saved with format 1 still open, and still mean the same."""

import json

import pytest
from support import ROOT, cli, close

SAVED = ROOT / "tests" / "format1"


def test_a_saved_step_is_continued():
    close(cli("run", SAVED / "scores.json", "--json").json["result"], [[0.2943, 0.3897]], 5.1e-5)


def test_saved_answers_are_still_right():
    assert cli("check", SAVED / "quiz.json").status == 0


def test_a_saved_problem_gives_its_saved_steps():
    saved = json.loads((SAVED / "options.json").read_text(encoding="utf-8"))
    worked = cli("run", "--json", stdin=saved["problem"]).json
    assert set(saved) <= set(worked)
    for key, rows in saved["steps"].items():
        assert worked["steps"][key] == [pytest.approx(row, abs=1e-12) for row in rows]
