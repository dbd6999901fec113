"""From the ids in a table to slides or feature files."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from pathcamp.data.images import files_under
from pathcamp.errors import InputError, some_of
from pathcamp.slides.formats import FEATURE_SUFFIXES, slide_name, slides_under
from pathcamp.task import clean_id


def features_under(folder: str) -> list[str]:
    return [str(path) for path in files_under(Path(folder)) if path.suffix.lower() in FEATURE_SUFFIXES]


def bags_under(folder: str) -> list[str]:
    """Feature files where there are any, and otherwise slides."""
    return ("://" not in folder and features_under(folder)) or slides_under(folder)


def slide_id(text: str) -> str:
    """The same for `a/B.svs`, `b.pt` and `b`."""
    return clean_id(slide_name(text.replace("\\", "/"))).casefold()


class SlideIndex:
    def __init__(self, locations: list[str]) -> None:
        self._by_id: defaultdict[str, list[str]] = defaultdict(list)
        # TCGA's files add a dot and a UUID to the id that its tables give.
        self._by_start: defaultdict[str, list[str]] = defaultdict(list)
        for location in locations:
            self._by_id[slide_id(location)].append(location)
            self._by_start[slide_id(location).partition(".")[0]].append(location)

    def find(self, text: str) -> str | None:
        found = self._by_id.get(slide_id(text)) or self._by_start.get(slide_id(text), [])
        folders = tuple(part for part in PurePosixPath(text.replace("\\", "/")).parent.parts if part not in ("/", ".."))
        if folders and (within := [each for each in found if Path(each).parent.parts[-len(folders) :] == folders]):
            found = within
        # CLAM writes each slide twice, and only the .h5 has coordinates.
        if sorted(Path(each).suffix for each in found) == [".h5", ".pt"] and len(set(map(slide_id, found))) == 1:
            return min(found, key=lambda each: Path(each).suffix)
        if len(found) > 1:
            raise InputError(f"{text!r} could be {some_of(found)}. Give its folder too in the table, or rename one.")
        return found[0] if found else None
