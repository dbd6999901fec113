"""Opening every file of a listing once, to learn its hash or its fault."""

import hashlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from pathcamp.data.cohort import Sample
from pathcamp.data.images import open_image, read_file
from pathcamp.errors import InputError
from pathcamp.progress import Progress, Step
from pathcamp.slides.formats import FEATURE_SUFFIXES
from pathcamp.slides.tiling import Tiling
from pathcamp.versions import FeatureOrigin


def read_all(
    samples: list[Sample], digest: Callable[[Sample], Sample], progress: Progress
) -> tuple[list[Sample], list[InputError]]:
    def read(sample: Sample) -> Sample | InputError:
        try:
            return digest(sample)
        except InputError as error:
            return error.with_traceback(None)

    results: list[Sample | InputError] = []
    chunk = min(256, 4 + len(samples) // 50)
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(samples), chunk):
            results += pool.map(read, samples[start : start + chunk])
            progress(Step("checking", len(results), len(samples)))
    return [r for r in results if isinstance(r, Sample)], [r for r in results if isinstance(r, InputError)]


@dataclass
class TileDigests:
    """Also gathers the tiles' sizes."""

    sizes: list[tuple[int, int]] = field(default_factory=list)

    def __call__(self, sample: Sample) -> Sample:
        content = read_file(sample.path)
        self.sizes.append(open_image(content, sample.location).size)
        return replace(sample, sha256=hashlib.sha256(content).hexdigest())

    def tiling(self, mpp: float | None) -> Tiling | None:
        """Where most tiles are squares of one size."""
        for (width, height), count in Counter(self.sizes).most_common(1):
            if mpp and width == height and count > len(self.sizes) / 2:
                return Tiling(mpp=mpp, pixels=width)
        return None


@dataclass
class SlideDigests:
    """Also gathers what the slides and feature files state."""

    tiling: Tiling
    origins: dict[str, FeatureOrigin] = field(default_factory=dict)
    pixel_sizes: dict[str, float] = field(default_factory=dict)

    def __call__(self, sample: Sample) -> Sample:
        from pathcamp.data.origins import origin_of
        from pathcamp.slides.features import read_bag
        from pathcamp.slides.reader import inspect_slide
        from pathcamp.slides.sources import slide_sha256

        if sample.path.suffix.lower() not in FEATURE_SUFFIXES:
            self.pixel_sizes[sample.location] = inspect_slide(sample.location, sample.mpp, self.tiling)
            return replace(sample, sha256=slide_sha256(sample.location))
        bag = read_bag(sample.path, sample.location)
        self.origins[sample.location] = origin_of(bag)
        own = slide_sha256(sample.location)
        return replace(sample, sha256=bag.slide_sha256 or own, features_sha256=bag.slide_sha256 and own)

    def notes(self) -> list[str]:
        sizes = Counter(round(mpp, 2) for mpp in self.pixel_sizes.values())
        listed = ", ".join(f"{count} at {mpp:g}" for mpp, count in sorted(sizes.items()))
        return [f"microns per pixel: {listed}; tiles are cut at {self.tiling.mpp:g}"] if sizes else []
