import hashlib
import json
from dataclasses import replace

import pytest

from pathcamp.errors import InputError
from pathcamp_registry.verify import verify
from tests.adapter_registry.tampering import flip_byte, run_sql
from tests.made_up import compared, trained


@pytest.fixture
def registry(registry):
    """Entries 1 to 5: register, publish, register, publish, register."""
    for number in (1, 2):
        registry.register(trained(seed=number, comparison=compared(number - 1)))
        registry.publish("lung", number)
    registry.register(trained("colon"))
    return registry


def test_an_untouched_registry_verifies_and_its_chain_can_be_worked_out_by_hand(registry):
    link = registry.log()[0].previous
    for entry in registry.log():
        row = entry.as_document()
        columns = [row[name] for name in ("seq", "at", "actor", "action", "task", "version", "reason", "facts")]
        link = hashlib.sha256(json.dumps([*columns, link], separators=(",", ":")).encode()).hexdigest()
    verdict = verify(registry)
    assert (verdict.head, verdict.entries, verdict.versions, verdict.problems) == (link, 5, 3, ())


def test_a_flipped_byte_and_a_missing_file_are_both_named(registry):
    weights, _ = registry.record("lung", 1).added.facts.files
    _, manifest = registry.record("colon", 1).added.facts.files
    flip_byte(registry, weights)
    registry.store.remove(manifest)

    flipped, missing = verify(registry).problems
    assert f"{weights} was altered" in flipped and "lung@1" in flipped
    assert f"{manifest} is missing" in missing and "colon@1" in missing


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE versions SET card = replace(card, 'benign', 'x') WHERE number = 2", "card of lung@2 was edited"),
        ("UPDATE versions SET lineage = '{}' WHERE task = 'colon'", "lineage of colon@1 was edited"),
        ("UPDATE versions SET entry = 1 WHERE number = 2", "row of lung@2 points to no log entry"),
        ("DELETE FROM versions WHERE task = 'colon'", "row of colon@1 is missing"),
        ("UPDATE states SET state = 'live' WHERE task = 'colon'", "state of colon@1 is live"),
        ("DELETE FROM states WHERE task = 'colon'", "state of colon@1 is absent"),
        ("UPDATE wordings SET task = 'colon'", "row of the wording"),
        ("UPDATE log SET actor = 'someone else' WHERE seq = 2", "entry 2 (publish lung@1) was edited"),
        ("UPDATE log SET facts = 'not json' WHERE seq = 4", "entry 4 (publish lung@2) was edited"),
        ("DELETE FROM log WHERE seq = 1", "entry 1 is missing"),
        ("DELETE FROM log WHERE seq = 2", "entry 2 is missing"),
        ("DELETE FROM log WHERE seq > 3", "entries 4 to 5 are missing"),
        ("UPDATE root SET patient_key = 'another'", "key of the patient hashes"),
        ("UPDATE root SET head_seq = 4", "not the head"),
    ],
)
def test_an_edit_to_any_table_is_named(registry, edit, problem):
    run_sql(registry, edit)
    assert problem in "\n".join(verify(registry).problems)


def test_a_kept_head_stays_good_as_the_log_grows(registry):
    head = verify(registry).head
    registry.retire("lung")
    assert verify(registry, head.upper()).problems == ()
    with pytest.raises(InputError, match="64"):
        verify(registry, head[:10])


def test_a_log_cut_with_care_is_caught_by_the_kept_head_alone(registry):
    head = verify(registry).head
    cuts = [f"DELETE FROM {table} WHERE task = 'colon'" for table in ("states", "versions", "log")]
    run_sql(registry, *cuts, f"UPDATE root SET head_seq = 4, head_hash = '{registry.log()[3].hash}'")

    assert verify(registry).problems == ()
    assert "cut or rewritten" in verify(registry, head).problems[0]


def test_a_log_rewritten_with_care_is_caught_by_the_kept_head_alone(registry):
    head = verify(registry).head
    forged = replace(registry.log()[-1], actor="someone else").due_hash
    run_sql(
        registry,
        f"UPDATE log SET actor = 'someone else', hash = '{forged}' WHERE seq = 5",
        f"UPDATE root SET head_hash = '{forged}'",
    )

    assert verify(registry).problems == ()
    assert "cut or rewritten" in verify(registry, head).problems[0]
