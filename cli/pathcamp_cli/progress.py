"""Progress with the time left, on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time

from pathcamp.progress import Step
from pathcamp_cli.output import plain, remark

_BAR = 24


class ShowProgress:
    def __init__(self) -> None:
        self._stage, self._started, self._shown, self._first = "", 0.0, 0.0, 0
        self._in_terminal = sys.stderr.isatty()

    def __call__(self, step: Step) -> None:
        if not step.stage:
            remark(f"note: {step.note}")
            return
        now, finished = time.monotonic(), step.done == step.total
        if step.stage != self._stage:
            self._stage, self._started, self._first = step.stage, now, step.done
        elif now - self._shown < (0.1 if self._in_terminal else 15) and not finished:
            return
        self._shown = now
        line = step.stage
        if step.total > 1:
            filled = _BAR * step.done // step.total
            line += f" {'█' * filled}{'░' * (_BAR - filled)}" * self._in_terminal + f" {step.done}/{step.total}"
            if step.done > self._first and not finished:
                left = round((now - self._started) / (step.done - self._first) * (step.total - step.done))
                line += f", {left // 60}:{left % 60:02} left"
        line += f", {step.note}" * bool(step.note)
        if self._in_terminal:
            print("\r\x1b[K" + ("" if finished else plain(line)), end="", file=sys.stderr, flush=True)
        elif step.total > 1 or not finished:
            remark(line)
