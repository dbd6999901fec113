"""What happens under a steady load: a publish, a rollback, a second replica, and a replica's death."""

import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.serving.command import Server, serving
from benchmarks.serving.homes import add_twin
from benchmarks.serving.load import Ask, Exchange, connect, load, run, seconds_until, send
from pathcamp.settings import Settings
from pathcamp_registry import Registry

CLIENTS = 16
_ROUNDS = 5


def pick_up(home: Path, asks: list[Ask]) -> None:
    """From the moment that the registry's call returns to the end of the first answer that shows it."""
    seconds = defaultdict(list)
    with serving(home) as server, Registry(Settings(home=home)) as registry, connect(server.port) as connection:
        before = {exchange.ask: exchange.answer for exchange in run(server.port, asks, CLIENTS, 4)}
        model = before[asks[0]]["task"]
        with load(server.port, asks, CLIENTS) as exchanges:
            for turn in range(_ROUNDS):
                name, ask = f"new-{turn}", Ask(asks[0].tile, f"The finding number {turn} is")

                def wait_for(change: str, number: int, name: str = name, ask: Ask = ask) -> None:
                    def shown() -> bool:
                        answer = send(connection, ask).answer
                        return (answer["task"], answer["version"]) == (name, number)

                    seconds[change].append(seconds_until(shown))

                add_twin(registry, model, salt=name, name=name, prompt=ask.prompt, aliases=())
                wait_for("a new task", 1)
                add_twin(registry, name, salt=f"{name} again")
                wait_for("a new version", 2)
                registry.rollback(name)
                wait_for("a rollback", 1)
    for change, times in seconds.items():
        print(f"{change}: answered after {min(times):.2f} to {max(times):.2f} s, in {len(times)} tries")
    pairs = [(before[exchange.ask], exchange.answer) for exchange in exchanges if exchange.code == 200]
    moved = max(abs(old["probabilities"][label] - p) for old, new in pairs for label, p in new["probabilities"].items())
    changed = sum(any(old[key] != new[key] for key in ("status", "task", "version", "label")) for old, new in pairs)
    print(f"other tasks: {_codes(exchanges)}; {changed} answers changed; probabilities moved by at most {moved:.1e}")


def scaling(home: Path, asks: list[Ask]) -> None:
    with serving(home, PATHCAMP_TARGET_REQUESTS=CLIENTS // 2, PATHCAMP_DOWNSCALE_SECONDS=5) as server:
        with load(server.port, asks, CLIENTS) as exchanges:
            up = seconds_until(lambda: server.answering() == 2, 0.5)
            time.sleep(2)
            print(f"1 to 2 replicas after {up:.0f} s: {_codes(exchanges)}", flush=True)
            _kill(server, "engine", exchanges)
            _kill(server, "ingress", exchanges)
        with load(server.port, asks, 1) as exchanges:
            down = seconds_until(lambda: len(server.replicas()) == 1, 0.5)
        print(f"2 to 1 replicas after {down:.0f} s with one client: {_codes(exchanges)}")


def _kill(server: Server, deployment: str, exchanges: list[Exchange]) -> None:
    start, victim = len(exchanges), server.replicas(deployment)[0]
    victim.kill()
    killed = time.perf_counter()
    time.sleep(1)
    back = 1 + seconds_until(lambda: server.answering() == 2, 0.5)
    time.sleep(1)
    failed = [exchange for exchange in exchanges[start:] if exchange.code != 200]
    late = [exchange.started - killed for exchange in failed if exchange.started > killed]
    print(f"{deployment} killed, and replaced after {back:.0f} s: {_codes(exchanges[start:])}")
    print(f"  failed, of those sent after the kill: {len(late)}, the last {max(late, default=0) * 1e3:.0f} ms after")
    print(f"  they were told: {sorted({exchange.body.decode() for exchange in failed})}", flush=True)


def _codes(exchanges: list[Exchange]) -> str:
    return ", ".join(f"{count} with {code}" for code, count in Counter(each.code for each in exchanges[:]).items())
