"""`python -m facespace`."""

from facespace.cli import main

main()
