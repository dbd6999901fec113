"""Answering questions about tiles. Python, the command line and the endpoint all come through here."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from pathcamp.answers import Answer
from pathcamp.batch import Case, Question, answer_batch
from pathcamp.data.images import Images, named_images
from pathcamp.errors import InputError, PathcampError, did_you_mean
from pathcamp.loading import Loader
from pathcamp.routing.router import Refusal, Route, Router
from pathcamp.settings import Compute
from pathcamp.versions import TaskSource, parse_reference


class Engine:
    """Each call sees the tasks that are live when it starts."""

    def __init__(self, source: TaskSource, compute: Compute | None = None) -> None:
        self._source = source
        self._router: Router | None = None
        self.loader = Loader(source, compute or Compute.from_env())
        self.batch_size = 128 if self.loader.hardware.device.type == "cuda" else 16

    def predict(self, images: Images, prompts: Sequence[str] = (), tasks: Sequence[str] = ()) -> list[Answer]:
        """An answer for each image and question: by image, then prompts, then tasks (`NAME` or `NAME@VERSION`).

        An image is a file, a folder of files, a file's bytes, a Pillow image or a uint8 array.
        """
        return list(self.stream(images, prompts, tasks))

    def stream(self, images: Images, prompts: Sequence[str] = (), tasks: Sequence[str] = ()) -> Iterator[Answer]:
        """As `predict`, one batch at a time."""
        questions = self.route(prompts, tasks)
        cases = (Case(name, image, questions) for name, image in named_images(images))
        return (answer for answers in self.answer(cases) for answer in answers)

    def route(self, prompts: Sequence[str] = (), tasks: Sequence[str] = ()) -> tuple[Question, ...]:
        """Fixes the versions that these questions reach."""
        prompts, tasks = ([given] if isinstance(given, str) else list(given) for given in (prompts, tasks))
        if not (prompts or tasks):
            raise InputError("ask at least one question, as a prompt or as a task's name")
        snapshot, router = self._source.snapshot(), self._router
        if router is None or router.snapshot is not snapshot:
            router = self._router = Router(snapshot)
        questions: list[Question] = []
        for by_name, text in [(False, prompt) for prompt in prompts] + [(True, task) for task in tasks]:
            try:
                questions.append(self._by_name(text, router) if by_name else router.route(text))
            except PathcampError as error:
                questions.append(Refusal("error", str(error)))
        return tuple(questions)

    def answer(self, cases: Iterable[Case]) -> Iterator[list[Answer]]:
        """The answers of each case. Cases share the trunk's pass, whichever tasks they ask."""
        remaining = iter(cases)
        while batch := list(islice(remaining, self.batch_size)):
            yield from answer_batch(batch, self.loader)

    def _by_name(self, reference: str, router: Router) -> Question:
        try:
            name, number = parse_reference(reference)
        except InputError as error:
            return Refusal("unknown_question", str(error))
        live = router.snapshot.live
        version = live.get(name)
        if number is not None and (version is None or version.number != number):
            version = self._source.version(name, number)
        if version is None:
            what = f"no live task is named {name[:80]!r}" if number is None else f"there is no {name[:80]}@{number}"
            return Refusal("unknown_question", f"{what}.{'' if name in live else did_you_mean(name[:80], live)}")
        return Route((version,), "name")
