"""Shows a run's events: a bar on a terminal, plain lines elsewhere."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from fastsurf.runs.events import Event, Meshing, Noted, Started, Stepped, Watcher
from fastsurf.training.loop import Position

BAR_EVERY_SECONDS, LINE_EVERY_SECONDS = 0.25, 10.0
PACE_OVER_SECONDS = 30.0
LONG_RUN_SECONDS, SURE_AFTER_SECONDS = 3600, 10


@contextmanager
def showing_progress() -> Iterator[Watcher]:
    display = _Display()
    try:
        yield display.show
    finally:
        display.close()


def print_summary(summary: dict[str, str]) -> None:
    for name, text in summary.items():
        print(f"{name + ':':9}{text}", flush=True)


class _Display:
    def __init__(self) -> None:
        self._bar = Progress(BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"), auto_refresh=False)
        self._task = self._bar.add_task("", total=1.0)
        self._live = self._bar.console.is_terminal
        self._every = BAR_EVERY_SECONDS if self._live else LINE_EVERY_SECONDS
        self._shown: deque[Position] = deque(maxlen=round(PACE_OVER_SECONDS / self._every))
        self._warned = False

    def show(self, event: Event) -> None:
        match event:
            case Noted(text):
                print(text, flush=True)
            case Started(summary, position, _):
                print_summary(summary)
                self._shown.append(position)
                if self._live:
                    self._bar.start()
            case Stepped(position, _) if (
                position.progress == 1 or position.seconds > self._shown[-1].seconds + self._every
            ):
                self._show_position(position)
            case Meshing(resolution):
                self.close()
                print(f"Meshing at resolution {resolution}", flush=True)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _show_position(self, now: Position) -> None:
        before = self._shown[0]
        left = (1 - now.progress) * (now.seconds - before.seconds) / (now.progress - before.progress)
        text = f"step {now.step}, loss {now.loss:.4f}, {_clock(now.seconds)} gone, {_clock(left)} left"
        self._shown.append(now)
        if left > LONG_RUN_SECONDS and now.seconds - before.seconds > SURE_AFTER_SECONDS and not self._warned:
            whole = f"{left / 86_400:.1f} days" if left > 86_400 else f"{left / 3600:.1f} hours"
            print(f"At this pace the run takes {whole}. --steps or --minutes compress its schedules.", flush=True)
            self._warned = True
        if self._live:
            self._bar.update(self._task, completed=now.progress, description=text, refresh=True)
        else:
            print(f"{now.progress:4.0%} {text}", flush=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
