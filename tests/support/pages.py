"""The code in the documentation."""

import re
from pathlib import Path


def code_blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_examples(page):
    """Runs the Python of a page of docs/ in order, and returns its variables."""
    variables = {}
    exec("".join(code_blocks(page, "python")), variables)
    return variables
