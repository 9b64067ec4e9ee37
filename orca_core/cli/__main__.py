"""`python -m orca_core.cli` is the `orca` command."""

from orca_core.cli import main

main(prog_name="orca")
