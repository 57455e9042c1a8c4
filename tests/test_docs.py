import re
import shlex
from pathlib import Path

import pytest

from hibcg.configs.reference import reference
from hibcg.runners.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config-reference.md").read_text() == reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_train_commands_are_valid(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for command in re.findall(r"^hibcg (train .*)", text, re.MULTILINE):
        if ".yaml" not in command and "mine:" not in command:
            assert main([*shlex.split(command, comments=True), "--print-config"]) == 0, command
