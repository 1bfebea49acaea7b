"""Compiling LaTeX, for the tests of tables and of the example paper."""

import subprocess


def compiled(path):
    """Run pdflatex on a file, in its folder, and return the log."""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, timeout=120)
    log = path.with_suffix(".log").read_text("utf-8", errors="replace")
    assert done.returncode == 0, log[-2000:]
    return log
