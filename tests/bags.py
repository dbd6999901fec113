"""Cohorts of made-up feature files, where a tumour slide holds a few tiles of another kind."""

import numpy as np
import torch
import yaml

WIDTH = 12
PROMPT = "The cancer sub-type of this lung tissue is"


def bag(tumour, seed, tiles=20):
    features = np.random.default_rng([seed, tumour]).normal(size=(tiles, WIDTH)).astype(np.float32)
    features[: 3 * tumour, :4] += 5
    return features


def save_bag(path, features):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(torch.from_numpy(features), path)
    return path


def write_bag_task(folder, backbone, data=None, **settings):
    """Forty patients with two slides each. An odd patient's first slide holds tumour. Two bags have one tile."""
    rows = ["case_id,slide_id,label,diagnosis_of_patient"]
    for patient in range(40):
        for slide in range(2):
            tumour = patient % 2 == 1 and slide == 0
            save_bag(
                folder / "features" / f"P{patient}.{slide}.pt", bag(tumour, 2 * patient + slide, 20 if patient else 1)
            )
            rows.append(f"P{patient},P{patient}.{slide}.svs,{int(tumour)},{patient % 2}")
    (folder / "slides.csv").write_text("\n".join(rows))
    task = {
        "name": "bags",
        "prompt": PROMPT,
        "backbone": backbone.model_dump(),
        "input": "slides",
        "data": {"table": "slides.csv", "features": "features", "extractor": "made-up"} | (data or {}),
        "labels": {"0": "benign", "1": "tumor"},
        "train": {"epochs": 4, "lr": 0.003, "batch_size": 8},
    } | settings
    (folder / "bags.yaml").write_text(yaml.safe_dump(task))
    return folder / "bags.yaml"
