"""Keeping the features of one encoder and one tile size apart from those of any other."""

import re
from collections import defaultdict
from collections.abc import Mapping
from math import isclose

from pathcamp.data.tables import plain_name
from pathcamp.slides.bag import Bag
from pathcamp.versions import FeatureOrigin


def origin_of(bag: Bag) -> FeatureOrigin:
    """What the file itself states."""
    return FeatureOrigin(
        width=bag.features.shape[1], fingerprint=bag.fingerprint, extractor=bag.extractor, tile_microns=bag.tile_microns
    )


def mismatch(task: FeatureOrigin, file: FeatureOrigin) -> str | None:
    """Why a task cannot take a file, where it cannot."""
    same = (
        task.width == file.width
        and task.fingerprint == file.fingerprint
        and (task.fingerprint or _same_extractor(task.extractor, file.extractor))
        and (
            not (task.tile_microns and file.tile_microns) or isclose(task.tile_microns, file.tile_microns, rel_tol=0.1)
        )
    )
    return None if same else f"its features are {file}, and the task's are {task}"


def _same_extractor(task: str | None, file: str | None) -> bool:
    """STAMP ends a name with a hash of its own code, which changes with its releases."""
    names = [plain_name(re.sub(r"-[0-9a-f]{8}$", "", name)) for name in (task, file) if name]
    return len(set(names)) < 2


def common_origin(files: Mapping[str, FeatureOrigin], extractor: str | None) -> tuple[FeatureOrigin, list[str]]:
    """The origin of most files, and the faults of a cohort that has others or does not say what made them."""
    by_origin = defaultdict(list)
    for name, origin in files.items():
        by_origin[origin].append(name)
    ranked = sorted(by_origin, key=lambda origin: -len(by_origin[origin]))
    common = ranked[0]
    if not common.fingerprint:
        # What only some files state still binds the rest.
        microns = next((origin.tile_microns for origin in ranked if origin.tile_microns), None)
        common = common.model_copy(update={"extractor": extractor, "tile_microns": microns})
        if not extractor:
            stated = f" They call it {ranked[0].extractor!r}." if ranked[0].extractor else ""
            return common, [
                f"these feature files carry no fingerprint, so name their encoder in data.extractor.{stated}"
            ]
    return common, [
        f"features of another kind in {len(by_origin[origin])} files, such as {by_origin[origin][0]}: {why}"
        for origin in ranked
        if (why := mismatch(common, origin))
    ]
