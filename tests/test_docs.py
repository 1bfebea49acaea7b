"""The manual's examples run as written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from facespace.method import KEYS, PRESETS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, folder):
    """Run the page's `sh` and `python` blocks in order. `console` blocks install or serve."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    printed = ""
    for language, code in blocks:
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        printed += done.stdout
    return printed


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_tutorial_and_the_readme(tmp_path):
    printed = run_examples(ROOT / "docs" / "tutorial.md", tmp_path)
    for line in "Accepted as Ada", "The door stays shut", "door.png: Ada", "stranger.png: unknown":
        assert line in printed
    for made in tmp_path.glob("office.*"):
        made.unlink()
    assert "True" in run_examples(ROOT / "README.md", tmp_path)


def test_the_python_reference(tmp_path):
    assert "{'pca':" in run_examples(ROOT / "docs" / "python.md", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_preset_and_key_is_described():
    page = (ROOT / "docs" / "methods.md").read_text("utf-8")
    assert [name for name in (*PRESETS, *KEYS) if f"`{name}`" not in page] == []
