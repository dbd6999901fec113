"""The `pathcamp` command."""

import sys

import typer

from pathcamp.errors import PathcampError
from pathcamp_cli.output import remark

app = typer.Typer(
    help="Continual learning for pathology images: one frozen backbone, one small task per question.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app()
    except PathcampError as error:
        remark(f"error: {error}")
        sys.exit(error.exit_status)
