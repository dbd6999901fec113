"""Our router against the paper's, on the five real tile tasks. Takes the home that `benchmarks.continual` filled.

The paper's query joins the frozen image and prompt embeddings, and takes the key with the highest cosine.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path

import torch
import transformers
from torch.nn.functional import normalize

from benchmarks.continual import SETS, task_file, tiles_of
from benchmarks.stock import decode, load_stock, preprocess
from pathcamp import Engine, load_task
from pathcamp.routing.router import Refusal
from pathcamp.settings import Settings
from pathcamp_registry import Registry

TILES = 60
# The paper's incomplete prompts: the organ alone, and the task alone.
INCOMPLETE = {
    "pcam": ("this lymph node tissue is", "the metastasis screening of this tissue is"),
    "idc": ("this breast tissue is", "the cancer type of this tissue is"),
    "lung": ("this lung tissue is", "the cancer sub-type of this tissue is"),
    "colon": ("this colon tissue is", "the status of this tissue is"),
    "oral": ("this oral tissue is", "the status of this tissue is"),
}


def sample(name: str, split: str) -> list[Path]:
    return random.Random(0).sample(tiles_of(name, split), TILES)


class CosineRouter:
    def __init__(self, pinned, prompts: dict[str, str]) -> None:
        self.pinned, self.images = pinned, {}
        self.encoder, self.decoder, self.tokenizer = load_stock(pinned)
        means = {name: self.queries(sample(name, "train"), prompt).mean(dim=0) for name, prompt in prompts.items()}
        # The paper's loss is linear in the unit key, so its optimum is the mean query less the earlier keys' mean.
        optimal = []
        for mean in means.values():
            optimal.append(normalize(mean - (torch.stack(optimal).mean(dim=0) if optimal else 0), dim=0))
        self.keys = {"key loss": torch.stack(optimal), "mean query": normalize(torch.stack(list(means.values())))}

    @torch.no_grad()
    def queries(self, tiles: list[Path], prompt: str) -> torch.Tensor:
        if tuple(tiles) not in self.images:
            pixels = preprocess([tile.read_bytes() for tile in tiles], self.pinned)
            self.images[tuple(tiles)] = self.encoder(pixels).last_hidden_state[:, 0]
        tokens = self.tokenizer(prompt, return_tensors="pt").input_ids
        text = decode(self.decoder, self.decoder.get_input_embeddings()(tokens))
        return normalize(torch.cat([self.images[tuple(tiles)], text.expand(len(tiles), -1)], dim=1))

    def route(self, tiles: list[Path], prompt: str, keys: str) -> list[str]:
        return [SETS[place] for place in (self.queries(tiles, prompt) @ self.keys[keys].T).argmax(dim=1)]


def rates(outcomes: Counter) -> str:
    return " / ".join(f"{outcomes[kind] / outcomes.total():.1%}" for kind in ("right", "ambiguous", "wrong"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    transformers.logging.set_verbosity_error()
    registry = Registry(Settings(home=parser.parse_args().home))
    engine, tasks = Engine(registry), {name: load_task(task_file(name)) for name in SETS}
    set_of, tiles = {task.name: name for name, task in tasks.items()}, {name: sample(name, "test") for name in SETS}
    pinned = registry.snapshot().live[tasks["lung"].name].card.backbone
    cosine = CosineRouter(pinned, {name: task.prompt for name, task in tasks.items()})

    # Each trial: whose tiles, the prompt, and the task that should be reached.
    rows = {
        "full prompt": [(name, tasks[name].prompt, name) for name in SETS],
        "full prompt, another task's tiles": [(a, tasks[b].prompt, b) for a in SETS for b in SETS if a != b],
        "organ only": [(name, INCOMPLETE[name][0], name) for name in SETS],
        "task only": [(name, INCOMPLETE[name][1], name) for name in SETS],
    }
    print(
        "right / ambiguous / wrong\n\n| prompt | cosine, key loss | cosine, mean query | pathcamp |\n|---|---|---|---|"
    )
    for row, trials in rows.items():
        outcomes = {router: Counter() for router in (*cosine.keys, "ours")}
        for shown, prompt, meant in trials:
            reached = {keys: cosine.route(tiles[shown], prompt, keys) for keys in cosine.keys}
            reached["ours"] = [set_of.get(answer.task) for answer in engine.predict(tiles[shown], prompts=[prompt])]
            for router, names in reached.items():
                outcomes[router].update("right" if n == meant else "wrong" if n else "ambiguous" for n in names)
        print(f"| {row} | {' | '.join(map(rates, outcomes.values()))} |", flush=True)

    def reached(prompt: str) -> list[str]:
        (route,) = engine.route([prompt])
        return [] if isinstance(route, Refusal) else [version.card.name for version in route.candidates]

    print("\n| wordings | paraphrases routed | misrouted | unknown questions answered |\n|---|---|---|---|")
    for path in sorted(Path(__file__).with_name("wordings").glob("*.json")):
        wordings = json.loads(path.read_text())
        found = [(task, reached(text)) for task, texts in wordings["paraphrases"].items() for text in texts]
        right, wrong = sum(names == [task] for task, names in found), sum(bool(n) and t not in n for t, n in found)
        answered = sum(bool(reached(text)) for text in wordings["unknown"])
        print(f"| {path.stem} | {right} of {len(found)} | {wrong} | {answered} of {len(wordings['unknown'])} |")


if __name__ == "__main__":
    main()
