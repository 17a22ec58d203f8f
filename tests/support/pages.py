"""The Python in the documentation."""

import re
from pathlib import Path


def run_examples(page):
    """Runs the code blocks of a page of docs/ in order, and returns their variables."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    variables = {}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), variables)
    return variables
