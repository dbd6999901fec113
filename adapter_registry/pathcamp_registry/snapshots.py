"""Follows the live versions at the cost of one small query while nothing changes."""

from itertools import islice
from threading import Lock
from types import MappingProxyType

from sqlalchemy import Connection, select

from pathcamp.versions import Card, Snapshot, Version
from pathcamp_registry.database import Database
from pathcamp_registry.log import GOING_LIVE, Entry
from pathcamp_registry.records import altered, vouched
from pathcamp_registry.schema import log, root, states, versions, wordings

_HEAD = select(root.c.head_hash)
_LIVE = select(states.c.task, states.c.number, log.c.hash).where(states.c.state == "live").order_by(states.c.task)
_WITH_ENTRIES = states.outerjoin(log, log.c.seq == states.c.entry)
_PARAMETERS_PER_QUERY = 500


class Snapshots:
    """Safe to share between threads."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reloading = Lock()
        self._latest = ("", Snapshot({}, {}))
        self._parsed: dict[tuple[str, int, str], Version] = {}
        """By task, number and the hash of the entry that put the version live."""

    def current(self) -> Snapshot:
        with self._database.glancing() as connection:
            head = connection.execute(_HEAD).scalar_one()
        seen, snapshot = self._latest
        if head == seen:
            return snapshot
        with self._reloading:
            if head != self._latest[0]:
                self._reload()
            return self._latest[1]

    def _reload(self) -> None:
        with self._database.reading() as connection:
            head = connection.execute(_HEAD).scalar_one()
            keys = [(task, number, hash) for task, number, hash in connection.execute(_LIVE.select_from(_WITH_ENTRIES))]
            fresh = _read_live(connection, [key[0] for key in keys if key not in self._parsed])
            former = _former_wordings(connection)
        parsed = {key: self._parsed.get(key) or fresh[key[0]] for key in keys}
        snapshot = self._latest[1]
        if parsed.keys() != self._parsed.keys() or former != snapshot.former_wordings:
            live = {task: version for (task, _, _), version in parsed.items()}
            snapshot = Snapshot(MappingProxyType(live), MappingProxyType(former))
        self._parsed, self._latest = parsed, (head, snapshot)


def _read_live(connection: Connection, tasks: list[str]) -> dict[str, Version]:
    """Each card is checked against the entry that put it live, so an edited state is caught like an edited card."""
    query = select(states.c.task, states.c.number, versions.c.card, log).select_from(_WITH_ENTRIES.outerjoin(versions))
    found = {}
    rest = iter(tasks)
    while some := list(islice(rest, _PARAMETERS_PER_QUERY)):
        rows = connection.execute(query.where(states.c.state == "live", states.c.task.in_(some))).all()
        for task, number, text, *columns in rows:
            entry = Entry(*columns)
            if text is None or entry.action not in GOING_LIVE:
                raise altered(f"The live version {task}@{number}")
            found[task] = Version(number, vouched(Card, text, entry.facts.card, entry, task, number))
    return found


def _former_wordings(connection: Connection) -> dict[str, str]:
    live = select(wordings.c.wording).where(wordings.c.live)
    former = select(wordings.c.wording, wordings.c.task).where(wordings.c.wording.not_in(live))
    return {row.wording: row.task for row in connection.execute(former.order_by(wordings.c.entry))}
