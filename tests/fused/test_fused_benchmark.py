"""A rehearsal of the benchmark at small sizes. Nothing here depends on how long a call takes."""

import json

import pytest
import torch

command = pytest.importorskip("benchmarks.fused.__main__", reason="run in the checkout")
report = pytest.importorskip("benchmarks.fused.report")

QUICKLY = ["--shrink", "8", "--seconds", "0.001"]


def test_every_group_reaches_the_page_and_the_chart(tmp_path):
    pytest.importorskip("transformers")
    results, page, chart = (tmp_path / name for name in ("results.json", "page.md", "chart.svg"))
    chosen = "yolo|padded|whole_body|threshold_signal|training_step|prediction|sam_masks|export"
    assert command.main([*command.GROUPS, "-k", chosen, *QUICKLY, "--json", str(results)]) == 0
    sections = ["summary", *command.GROUPS]
    page.write_text("".join(f"<!-- benchmark: {s} --><!-- end benchmark -->" for s in sections))
    report.main([str(results), "--page", str(page), "--chart", str(chart)])

    tables = dict(zip(sections, page.read_text().split("<!-- end benchmark -->"), strict=False))
    for row in json.loads(results.read_text())["rows"]:
        assert f"| {row['name']} " in tables[row["group"]]
    for operator in command.OPERATORS:
        assert f"| {operator.name} " in tables["summary"] and operator.name in chart.read_text()


def test_a_wrong_result_is_not_timed(monkeypatch, capsys):
    def wrong(x, size, **options):
        return torch.zeros(len(x), *size, dtype=torch.int64)

    monkeypatch.setattr("interp_ext.fused.argmax", wrong)
    assert command.main(["argmax", "-k", "yolo", *QUICKLY]) == 1
    assert "ours differs from torch" in capsys.readouterr().out
