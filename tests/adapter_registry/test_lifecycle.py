"""The registry against a model of its lifecycle that has no database, log or files."""

from contextlib import nullcontext
from dataclasses import dataclass

import pytest
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from pathcamp_registry import Refused, Registry
from pathcamp_registry.verify import verify
from tests.made_up import compared, trained

NAMES = ("lung", "colon")
names = st.sampled_from(NAMES)
wordings = st.sampled_from(["one", "two", "three", None])
picks = st.integers(0, 5)


@dataclass
class Modelled:
    wording: str | None
    flaw: str | None
    compared_with: int | None
    state: str = "candidate"
    replaced: int | None = None


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, settings):
        super().__init__()
        self.registry = Registry(settings)
        self.tasks = {name: {} for name in NAMES}
        self.last_retired = {}
        self.last_owner = {}

    def live(self, name):
        return next((number for number, version in self.tasks[name].items() if version.state == "live"), None)

    def owners(self):
        return {self.tasks[name][self.live(name)].wording: name for name in NAMES if self.live(name)}

    def collides(self, name, version):
        return version.wording is not None and self.owners().get(version.wording, name) != name

    def go_live(self, name, version):
        if self.live(name):
            self.tasks[name][self.live(name)].state = "superseded"
        version.state = "live"
        self.last_owner[version.wording] = name

    @initialize(first=wordings, second=wordings)
    def start(self, first, second):
        self.register("lung", first, None)
        self.register("colon", second, None)

    @rule(name=names, wording=wordings, flaw=st.sampled_from([None, "chance", "worse"]))
    def register(self, name, wording, flaw):
        live, number = self.live(name), len(self.tasks[name]) + 1
        given = trained(
            name,
            seed=number,
            prompt=wording or "one",
            routable=wording is not None,
            over_chance=(-0.1, 0.1) if flaw == "chance" else (0.1, 0.2),
            comparison=live and compared(live, -0.2, -0.1 if flaw == "worse" else 0.1),
        )
        assert self.registry.register(given).number == number
        self.tasks[name][number] = Modelled(wording, flaw, live)

    @rule(name=names, pick=picks, force=st.booleans())
    def publish(self, name, pick, force):
        number = len(self.tasks[name]) - pick % len(self.tasks[name])
        version, live = self.tasks[name][number], self.live(name)
        poor = version.flaw == "chance" or (live and (version.compared_with != live or version.flaw == "worse"))
        refused = number != live and (self.collides(name, version) or (poor and not force))
        with pytest.raises(Refused) if refused else nullcontext():
            self.registry.publish(name, number, force=force, reason="a test")
        if not refused and number != live:
            version.replaced = live
            self.go_live(name, version)

    @rule(name=names, pick=st.none() | picks)
    def rollback(self, name, pick):
        live = self.live(name)
        named = None if pick is None else 1 + pick % len(self.tasks[name])
        number = named or (self.tasks[name][live].replaced if live else self.last_retired.get(name))
        version = self.tasks[name].get(number)
        refused = version is None or version.state == "candidate" or self.collides(name, version)
        with pytest.raises(Refused) if refused else nullcontext():
            assert self.registry.rollback(name, named).number == number
        if not refused:
            self.go_live(name, version)

    @rule(name=names)
    def retire(self, name):
        live = self.live(name)
        with nullcontext() if live else pytest.raises(Refused):
            assert self.registry.retire(name) == live
        if live:
            self.tasks[name][live].state = "retired"
            self.last_retired[name] = live

    @invariant()
    def agrees(self):
        states = {name: {number: each.state for number, each in task.items()} for name, task in self.tasks.items()}
        assert {task.task: task.states for task in self.registry.tasks()} == states
        assert self.registry.tasks("9999-01-01") == self.registry.tasks()
        snapshot = self.registry.snapshot()
        assert {name: version.number for name, version in snapshot.live.items()} == {
            name: self.live(name) for name in NAMES if self.live(name)
        }
        former = {
            wording: name for wording, name in self.last_owner.items() if wording and wording not in self.owners()
        }
        assert snapshot.former_wordings == former

    def teardown(self):
        with self.registry:
            assert verify(self.registry).problems == ()


def test_the_lifecycle_agrees_with_a_simple_model(empty_settings):
    budget = hypothesis_settings(max_examples=15, stateful_step_count=40, derandomize=True, deadline=None)
    run_state_machine_as_test(lambda: Lifecycle(empty_settings()), settings=budget)


def test_each_rollback_goes_one_publish_further_back(registry):
    for number in (1, 2, 3):
        registry.register(trained(seed=number, comparison=compared(number - 1)))
        registry.publish("lung", number)
    assert [registry.rollback("lung").number for _ in range(2)] == [2, 1]
    with pytest.raises(Refused, match="nothing to go back to"):
        registry.rollback("lung")


def test_a_retired_task_cannot_come_back_over_a_wording_that_another_has_taken(registry):
    for name in NAMES:
        registry.register(trained(name, prompt="The grade is"))
    registry.publish("lung", 1)
    registry.retire("lung")
    registry.publish("colon", 1)
    with pytest.raises(Refused, match="live task colon"):
        registry.rollback("lung")
