import json
import shutil
from pathlib import Path

import pytest

from pathcamp import Engine, load_task
from pathcamp.settings import Settings
from pathcamp_jobs.onboarding import onboard
from pathcamp_registry import Registry
from pathcamp_registry.verify import verify
from tests.bags import bag, save_bag, write_bag_task
from tests.cli.commands import run
from tests.tiny import PROMPTS, tile

FIXTURE = Path(__file__).parents[1] / "fixtures" / "registry-1"


def test_an_exported_task_answers_the_same_in_another_home(lab, tmp_path, tiny_backbone):
    onboard(load_task(write_bag_task(tmp_path, tiny_backbone)), local=True)
    for name in ("lung", "bags"):
        assert run("registry", "export", name, "--out", tmp_path / f"{name}.task").returncode == 0
        assert (
            run("registry", "import", tmp_path / f"{name}.task", PATHCAMP_HOME=str(tmp_path / "other")).returncode == 0
        )
    inputs = [tile("lung", "dark", 100), tile("colon"), save_bag(tmp_path / "new.pt", bag(1, 999))]
    here, there = (Engine(Registry(Settings(home=home))) for home in (lab.home, tmp_path / "other"))
    answers = there.predict(inputs, prompts=[PROMPTS["lung"]])
    assert answers == here.predict(inputs, prompts=[PROMPTS["lung"]])
    assert [answer.status for answer in answers] == ["answered", "unfamiliar", "answered"]


def test_a_registry_of_the_first_format_opens_and_answers_the_same(tmp_path, monkeypatch):
    """The fixture stands for what users have stored, so it is never made again."""
    shutil.copytree(FIXTURE / "home", tmp_path / "home")
    monkeypatch.chdir(FIXTURE)
    registry, expected = Registry(), json.loads((FIXTURE / "expected.json").read_text())
    assert not verify(registry).problems
    assert {task.task: task.live for task in registry.tasks()} == expected["live"]
    engine = Engine(registry)
    for old in expected["answers"]:
        assert registry.lineage(registry.version(old["task"], old["version"])).metrics.test.count
        (new,) = engine.predict(old["input"], tasks=[f"{old['task']}@{old['version']}"])
        assert new.model_dump() == old | {"probabilities": pytest.approx(old["probabilities"], abs=1e-5)}
