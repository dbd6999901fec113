"""Commands, pages and the gate on a registry of 1,000 tasks and 10,000 made-up versions.

Commands are timed as whole processes, and pages over HTTP. Most versions have tiny weights, to spare the disk; those
that a timed step reads have 7 MB. `--team` starts PostgreSQL and SeaweedFS on loopback, as the tests do.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx

from pathcamp.settings import Settings
from pathcamp_registry import Registry
from tests.backends import empty_team_settings, running_postgres, running_s3
from tests.made_up import compared, trained

PATHCAMP = str(Path(sys.executable).with_name("pathcamp"))
ROUNDS = 5
MEGABYTES = 7
TWINS = 12
"""Tasks with equal words keys, in pairs, so that theirs are the weights that the page of keys reads."""


def fill(registry: Registry, tasks: int, versions: int) -> None:
    """Every version is published in turn. The first task also gets a candidate for each round."""
    for index in range(tasks):
        name = f"task-{index:04}"
        twin = {"megabytes": MEGABYTES, "words_key": trained(f"twin-{index // 2}").card.words_key}
        for number in range(1, versions + 1):
            fields = twin if index < TWINS and number == versions else {}
            registry.register(trained(name, seed=number, comparison=compared(number - 1), **fields))
            registry.publish(name, number)
    for number in range(versions + 1, versions + 1 + ROUNDS):
        registry.register(trained("task-0000", seed=number, comparison=compared(number - 1), megabytes=MEGABYTES))


def report(what: str, work: Callable[[], object], rounds: int = ROUNDS) -> None:
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    print(f"| {what} | {statistics.median(times):,.1f} | {max(times):,.1f} |", flush=True)


def command(line: str) -> None:
    subprocess.run([PATHCAMP, *line.split()], check=True, capture_output=True)


@contextmanager
def pages() -> Iterator[httpx.Client]:
    with subprocess.Popen([PATHCAMP, "ui", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def measure(settings: Settings, versions: int) -> None:
    print("| work | median ms | slowest ms |\n|---|---|---|")
    for line in ("--help", "registry list", "registry list --at 2999-01-01", "registry show task-0001"):
        report(f"`pathcamp {line}`", partial(command, line))
    version = f"/tasks/task-0001/{versions}"
    paths = ["/", "/?q=tissue", "/?at=2999-01-01", "/tasks/task-0001", version, f"{version}/card"]
    paths += ["/compare?a=task-0001@1&b=task-0001", "/log", "/log?action=publish&page=2", "/log.csv", "/keys"]
    with pages() as client:
        for path in paths:
            report(f"page `{path}`", lambda path=path: client.get(path).raise_for_status())
    candidates = iter(range(versions + 1, versions + 1 + ROUNDS))
    report("`pathcamp registry publish`", lambda: command(f"registry publish task-0000@{next(candidates)}"))
    with Registry(settings) as registry:
        report("first snapshot", registry.snapshot, rounds=1)
        report("snapshot with no change", registry.snapshot, rounds=1000)
        report("rollback and the next snapshot", lambda: (registry.rollback("task-0000"), registry.snapshot()))
    for line in ("registry verify", "registry find task-0001-patient-train"):
        report(f"`pathcamp {line}`", partial(command, line), rounds=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--versions", type=int, default=10, help="of each task")
    parser.add_argument("--team", action="store_true", help="on PostgreSQL and S3")
    options = parser.parse_args()
    with ExitStack() as stack:
        settings = Settings(home=stack.enter_context(tempfile.TemporaryDirectory()))
        if options.team:
            stack.enter_context(running_s3())
            settings = empty_team_settings(stack.enter_context(running_postgres()), settings.home)
        os.environ.pop("PATHCAMP_TOKEN", None)
        os.environ.update(PATHCAMP_HOME=str(settings.home), PATHCAMP_DB=settings.db, PATHCAMP_STORE=settings.store)
        started = time.perf_counter()
        with Registry(settings) as registry:
            fill(registry, options.tasks, options.versions)
            print(f"{options.tasks:,} tasks of {options.versions} versions at {registry.database},", end=" ")
        print(f"filled in {time.perf_counter() - started:.0f} s\n")
        measure(settings, options.versions)


if __name__ == "__main__":
    main()
