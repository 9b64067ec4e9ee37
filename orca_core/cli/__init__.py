"""The `orca` command. Nothing heavy is imported until a command runs."""

import sys
from io import TextIOWrapper
from typing import Any

import click

from orca_core.cli import computing, questions, reading, upkeep
from orca_core.cli.common import FAULT, INTERRUPTED, MISTAKE, fail
from orca_core.errors import OrcaError, StoreError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):  # a legacy encoding lacks the arrows and trees
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `orca show | head` should
        except (StoreError, OSError) as error:
            fail(str(error), FAULT)
        except OrcaError as error:
            fail(str(error), MISTAKE)
        except KeyboardInterrupt:
            fail("Interrupted. Finished rows are kept.", INTERRUPTED)


@click.group(
    "orca",
    cls=_Commands,
    commands=[*computing.COMMANDS, *reading.COMMANDS, *questions.COMMANDS, *upkeep.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="orca-dagster")
def main() -> None:
    """Run pipelines, and ask a store what it holds and where that came from.

    \b
    CODE is a file or module with a pipeline: lab.py, lab.py:pipeline or project.lab:build.
    NODE is a label, or pipeline/label. Commands that take no CODE need only the store.

    \b
    Exit codes: 0 done; 1 rows failed or a check did not pass; 2 a mistake in the command or the
    pipeline; 3 the store or a file cannot be read or written; 130 interrupted.
    """
