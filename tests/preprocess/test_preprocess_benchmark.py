"""A rehearsal of the benchmark at small sizes. Nothing here depends on how long a call takes."""

import shutil
from pathlib import Path

import pytest

command = pytest.importorskip("benchmarks.preprocess.__main__", reason="run in the checkout")
report = pytest.importorskip("benchmarks.preprocess.report")

QUICKLY = ["--shrink", "16", "--seconds", "0.001"]


def test_every_group_reaches_the_page(tmp_path):
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    shutil.copy(Path(__file__).parents[2] / "docs" / "preprocess.md", page)
    page.write_text(report.SECTION.sub(r"\1\3", page.read_text()))
    assert command.main(["-k", "^0.8 MP", *QUICKLY, "--json", str(results)]) == 0
    report.main([str(results), "--page", str(page)])
    tables = {match[2]: match[0] for match in report.SECTION.finditer(page.read_text())}
    assert "in a data loader" in tables.pop("summary")
    assert tables.keys() == command.GROUPS.keys()
    assert all("0.8 MP" in table for table in tables.values())


def test_a_wrong_result_is_not_timed(monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.preprocess.groups.fuse", lambda stock: lambda x: -stock(x))
    assert command.main(["torchvision", "-k", "0.1 MP PIL, fixed", *QUICKLY]) == 1
    assert "ours differs from torchvision" in capsys.readouterr().out
