"""Sweeps whose true curves are known, written through the real handlers."""

import random
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from statistics import fmean

from tests.row_logs import row_writer

_NOISE = {  # other columns of a training row, which tell no runs apart
    "epoch": lambda draw, place: place // 4,
    "learning_rate": lambda draw, place: 0.5 ** (place // 4),
    "is_best": lambda draw, place: draw.random() < 0.5,
    "skipped": lambda draw, place: draw.randrange(3),
    "seconds": lambda draw, place: draw.random(),
    "sample": lambda draw, place: f"text {draw.random()}",
    "phase": lambda draw, place: "warm-up" if place < 3 else "main",
}


@dataclass
class Trial:
    name: str
    settings: dict
    rows: list = field(default_factory=list)  # each with its job, its rank and the file's kind
    truth: dict = field(default_factory=lambda: {"loss": {}, "val_loss": {}})  # by step


class Sweep:
    """Draws a sweep's habits from a seed. `write` logs it, and `trials` has the truth."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        choose = self.random.choice
        self.layout = choose(["in turn", "at once", "files", "folders"])
        self.ranks = choose([1, 1, 2, 4])
        self.has_shards = self.ranks > 1 and choose([False, False, True])
        self.has_file_per_job = self.layout in ("files", "folders") and choose([False, False, True])
        self.has_validation_file = self.layout == "folders" and choose([False, False, True])
        self.extension = choose(["csv", "csv", "jsonl"])
        self.context = choose([[], ["time"]])
        self.has_pids = choose([False, False, True])
        self.first = choose([0, 1])
        self.validates_on = choose(["rank 0", "every rank"])
        ways = ["columns", "a trial's name"] + ["a row", "a file", "nowhere"] * (self.layout != "at once")
        self.settings_in = choose(ways)
        self.intervals = choose([[1], [10], [1, 5]])
        self.noise = self.random.sample(list(_NOISE), choose([0, 1, 3]))
        self.ranks_flush_in_turn = choose([False, False, True])
        self.has_attempts = self.layout == "folders" and not self.has_file_per_job and choose([False, True])
        self.jobs = count(100)
        grid = [{"lr": lr, "seed": seed} for lr in (0.1, 0.01, 0.5) for seed in (1, 2)]
        self.trials = [Trial(f"t{n}", grid[n]) for n in range(self.random.randint(1, 5))]
        for trial in self.trials:
            self._train(trial)

    def __repr__(self):
        return repr({name: value for name, value in vars(self).items() if name not in ("random", "trials")})

    def _train(self, trial):
        interval = self.random.choice(self.intervals)
        steps = [(n + self.first) * interval for n in range(self.random.randint(10, 14))]
        ranks, begin = self.ranks, 0
        if self.has_attempts and not self.has_validation_file:  # a requeue before the first checkpoint
            self._launch(trial, steps, range(self.random.randint(1, 4)), ranks, kept=0)
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            # A rank that ends before the next trial's first step would show no restart at all.
            checkpoint = self.random.randint(max(begin, 6 if self.intervals[1:] else 1), len(steps) - 4)
            killed = checkpoint + self.random.randint(0, 3)
            self._launch(trial, steps, range(begin, killed), ranks, kept=checkpoint)
            # With no pid, a rank that sat out a short job looks like one that lagged behind.
            more = self.ranks if self.has_pids else ranks
            ranks, begin = self.random.choice([ranks, more, max(ranks // 2, 1)]), checkpoint
        job = self._launch(trial, steps, range(begin, len(steps)), ranks, kept=len(steps))
        if self.random.random() < 0.3 and not self.has_validation_file:
            trial.truth["val_loss"][0] = value = self.random.uniform(5, 6)
            trial.rows.append((job, 0, "val", {"step": 0, "val_loss": value}))

    def _launch(self, trial, steps, places, ranks, kept):
        """Log one job. Its steps from the place `kept` on are abandoned, and their values would win."""
        job = next(self.jobs)
        if not trial.rows and self.settings_in in ("a row", "a file"):
            trial.rows.append((job, 0, "params", trial.settings))
        first_row = len(trial.rows)
        for place in places:
            is_killed = place == places[-1] and place >= kept
            metrics = [("loss", range(ranks))]
            if place % 3 == 2 and not (is_killed and self.random.random() < 0.5):
                metrics.append(("val_loss", range(ranks if self.validates_on == "every rank" else 1)))
            for metric, writers in metrics:
                values = {rank: self.random.uniform(1, 2) - (place >= kept) for rank in writers}
                if place < kept:
                    trial.truth[metric][steps[place]] = fmean(values.values())
                for rank in self.random.sample(writers, len(writers)):
                    if not (is_killed and rank and len(metrics) == 1 and self.random.random() < 0.4):
                        row = {"step": steps[place], metric: values[rank]}
                        if metric == "loss":
                            row |= {name: _NOISE[name](self.random, place) for name in self.noise}
                        trial.rows.append((job, rank, "train" if metric == "loss" else "val", row))
        if self.ranks_flush_in_turn:
            trial.rows[first_row:] = sorted(trial.rows[first_row:], key=lambda row: row[1])
        return job

    def write(self, folder):
        queues = [[(trial, *row) for row in reversed(trial.rows)] for trial in self.trials]
        is_at_once = self.layout == "at once" or (self.layout != "in turn" and self.random.random() < 0.5)
        with ExitStack() as stack:
            writers = {}
            while queues := [queue for queue in queues if queue]:
                trial, job, rank, kind, row = (self.random.choice(queues) if is_at_once else queues[0]).pop()
                path = folder / self._file(trial, job, rank, kind)
                if path not in writers:
                    writers[path] = stack.enter_context(row_writer(path, context=self.context))
                cells = list((row | self._extra(trial, job, rank)).items())
                writers[path](**dict(self.random.sample(cells, len(cells))))

    def _extra(self, trial, job, rank):
        extra = {"columns": trial.settings, "a trial's name": {"trial": trial.name}}.get(self.settings_in, {})
        extra = extra | ({"attempt": job - trial.rows[0][0]} if self.has_attempts else {})
        return (
            extra
            | ({"rank": rank} if self.ranks > 1 else {})
            | ({"pid": job * 10 + rank} if self.has_pids else {})
        )

    def _file(self, trial, job, rank, kind):
        start = {"files": f"{trial.name}.", "folders": f"{trial.name}/"}.get(self.layout, "")
        if kind == "params" and self.settings_in == "a file":
            return f"{start}params.{self.extension}"
        name = "val" if kind == "val" and self.has_validation_file else "metrics"
        name += f".{job}" * self.has_file_per_job + f".rank{rank}" * self.has_shards
        return f"{start}{name}.{self.extension}"
