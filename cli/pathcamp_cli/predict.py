"""`predict`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pathcamp.errors import InputError
from pathcamp_cli.output import AsJson, remark, say, say_json
from pathcamp_cli.progress import ShowProgress

if TYPE_CHECKING:
    from pathcamp.answers import Answer
    from pathcamp.inputs import Subjects


def predict(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Tiles, slides or feature files, or folders of them.")
    ],
    prompts: Annotated[list[str] | None, typer.Option("--prompt", metavar="TEXT", help="A question in words.")] = None,
    tasks: Annotated[list[str] | None, typer.Option("--task", metavar="NAME[@VERSION]", help="A task by name.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv, .jsonl or .parquet file.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="Ask a running endpoint.")] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Answer for each patient of this table.")] = None,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel, for slides that do not state it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Answer each question about each input."""
    if not (prompts or tasks):
        raise InputError("ask at least one question, with --prompt TEXT or --task NAME")
    from pathcamp.answer_files import write_answers

    statuses: Counter[str] = Counter()

    def shown(answers: Iterable["Answer"]) -> Iterator["Answer"]:
        for answer in answers:
            statuses[answer.status] += 1
            if as_json:
                say_json(answer.model_dump())
            elif not out or answer.status == "error":
                say(f"{answer.input}: {answer}".replace(f"error: {answer.input}: ", "error: "))
            yield answer

    subjects: Subjects = inputs
    if table:
        from pathcamp.data.slide_listing import read_patients

        subjects = read_patients(table, inputs, mpp)
    answers = shown(_stream(url, subjects, prompts or [], tasks or [], mpp))
    if out:
        write_answers(answers, out)
        remark(f"wrote {out}: " + ", ".join(f"{count} {status}" for status, count in statuses.items()))
    else:
        for _ in answers:
            pass
    if statuses["error"]:
        raise typer.Exit(1)


def _stream(
    url: str | None, subjects: "Subjects", prompts: list[str], tasks: list[str], mpp: float | None
) -> Iterator["Answer"]:
    if url is not None:
        from pathcamp_serve.client import Client

        return Client(url).stream(subjects, prompts, tasks, mpp=mpp, progress=ShowProgress())
    from pathcamp.engine import Engine
    from pathcamp_registry import Registry

    return Engine(Registry()).stream(subjects, prompts, tasks, mpp=mpp, progress=ShowProgress())
