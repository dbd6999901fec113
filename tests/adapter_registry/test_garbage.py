from datetime import timedelta

import pytest

from pathcamp_registry import Refused, Registry
from pathcamp_registry.garbage import collect_garbage
from pathcamp_registry.store import path_of
from pathcamp_registry.verify import verify
from tests.adapter_registry.tampering import run_sql, stored_files
from tests.made_up import sha256, trained

NOW = timedelta(0)
ORPHAN = path_of("weights", sha256("orphan"))


def test_only_old_files_of_ours_that_no_version_names_are_removed(registry):
    registry.register(trained())
    registry.publish("lung", 1)
    registry.retire("lung")
    for path in (ORPHAN, "weights/notes.txt", f"cache/{sha256('x')}.npy", "weights/.being-written.unfinished"):
        registry.store.write(path, b"orphan")
    before = stored_files(registry).keys()

    assert collect_garbage(registry) == []
    assert [file.path for file in collect_garbage(registry, min_age=NOW, dry_run=True)] == [ORPHAN]
    assert stored_files(registry).keys() == before
    assert [file.path for file in collect_garbage(registry, min_age=NOW)] == [ORPHAN]
    assert stored_files(registry).keys() == before - {ORPHAN}
    assert registry.log()[-1].action == "gc"
    assert verify(registry).problems == ()


def test_a_job_whose_files_are_collected_before_its_row_is_written_still_ends_whole(settings, registry, monkeypatch):
    writing, removed = registry.database.writing, []

    def collect_first():
        with Registry(settings) as other:
            removed.extend(collect_garbage(other, min_age=NOW))
        return writing()

    monkeypatch.setattr(registry.database, "writing", collect_first)
    registry.register(trained())

    assert len(removed) == 2
    assert verify(registry).problems == ()


def test_nothing_is_removed_through_the_wrong_database(empty_settings, settings, registry):
    registry.register(trained())
    with Registry(empty_settings().model_copy(update={"store": settings.store})) as wrong:
        with pytest.raises(Refused, match="PATHCAMP_DB"):
            collect_garbage(wrong, min_age=NOW)
        wrong.register(trained("colon"))
        with pytest.raises(Refused, match="PATHCAMP_DB"):
            collect_garbage(wrong, min_age=NOW)
    assert verify(registry).problems == ()


def test_nothing_is_removed_on_the_word_of_a_broken_log(registry):
    card = registry.register(trained()).card
    run_sql(registry, "DELETE FROM log")
    with pytest.raises(Refused, match="entry 1 is missing"):
        collect_garbage(registry, min_age=NOW)
    assert registry.read(card.weights) == trained().weights
