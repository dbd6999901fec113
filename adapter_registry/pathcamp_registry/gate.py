"""What a version must satisfy to go live."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from pathcamp.errors import some_of
from pathcamp.lineage import Interval
from pathcamp.routing.wordings import normalise
from pathcamp.versions import Card
from pathcamp_registry.errors import Refused
from pathcamp_registry.records import Record
from pathcamp_registry.schema import wordings


def quality_objections(record: Record, live: int | None) -> tuple[str, ...]:
    """Each as a clause about the version. `--force` overrides them."""
    objections = []
    over_chance = record.lineage.gain_over_chance
    if over_chance.low <= 0:
        objections.append(f"it is no better than chance (balanced accuracy above chance: {_in_words(over_chance)})")
    if live is not None:
        comparison = None if record.imported else record.lineage.comparison
        if comparison is None:
            objections.append(f"it was not compared with the live version {live}")
        elif comparison.against != live:
            objections.append(f"its comparison is stale (made with version {comparison.against}, but {live} is live)")
        elif comparison.macro_f1_gain.high < 0:
            gain = _in_words(comparison.macro_f1_gain)
            objections.append(f"it is significantly worse than the live version {live} (macro F1: {gain})")
    return tuple(objections)


def check_card(connection: Connection, card: Card) -> None:
    """The routing gate, which nothing overrides."""
    as_written = {normalise(wording): wording for wording in (*card.aliases, card.prompt)}
    check_wordings(connection, card.name, card.input, {wording: as_written[wording] for wording in card.wordings})


def check_wordings(connection: Connection, task: str, input: str, wanted: Mapping[str, str]) -> None:
    """`wanted` gives, for each normalised wording, the form to show in a refusal."""
    taken = connection.execute(
        select(wordings.c.wording, wordings.c.task)
        .where(wordings.c.input == input, wordings.c.wording.in_(wanted), wordings.c.live, wordings.c.task != task)
        .order_by(wordings.c.wording)
    ).all()
    if taken:
        clashes = some_of(f"{wanted[wording]!r} already reaches the live task {owner}" for wording, owner in taken)
        raise Refused(
            f"{task} cannot go live: the wording {clashes}. "
            "Reword it, set `routable: false` to reach it by name only, or retire the other task."
        )


def _in_words(gain: Interval) -> str:
    return f"{gain.estimate:+.3f}, 95% interval {gain.low:+.3f} to {gain.high:+.3f}"
