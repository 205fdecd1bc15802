"""No guide goes without a test."""

import re
from pathlib import Path

from runner.page import GUIDES


def test_each_guide_has_a_test_that_follows_it():
    pages = sorted(GUIDES.glob("*.md"))
    assert pages
    untested = []
    for page in pages:
        test = Path(__file__).with_name(f"test_{page.stem.replace('-', '_')}.py")
        if not test.exists() or not re.search(r"^def test_\w+\([^)]*\bguide\b", test.read_text(), re.M):
            untested.append(page.name)
    assert not untested
