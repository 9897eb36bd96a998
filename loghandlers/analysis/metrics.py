"""What the name of a column or a file says about it. Letter case never matters."""

import re
from collections.abc import Iterable
from functools import lru_cache

# The columns that count a run's progress. The first that a run has is its step.
STEPS = (
    "step",
    "global_step",
    "global step",
    "trainer/global_step",
    "_step",
    "iteration",
    "iter",
    "training_iteration",
)
COUNTERS = (*STEPS, "epoch")

_CONTEXT = frozenset({
    "host", "pid", "thread", "job", "attempt", "level", "logger", "message", "from_step", "started",
    "hostname", "node_ip", "date", "timestamp", "_timestamp", "wall time",
})  # fmt: skip
_RUN_NAME = re.compile(r"(trial|run|experiment|fold)(_?(id|name|number))?|split")
_HYPERPARAMETER = re.compile(
    r"(.*[./])?(lr|learning_rate|seed|wd|weight_decay|dropout|momentum|bs|batch_size|model|optimizer)"
)
_PLACE = re.compile(r"(.*_)?(rank|host|node|gpu|device|worker|process)(_?(id|index|name))?")
_SETTINGS_FILE = re.compile(r"(?<![a-z])(h?params|(hyper)?parameters|config|settings|args)(?![a-z])")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")
_LOSS = re.compile(r"\w*loss(es)?|err(or)?|r?mse|mae|mape|nll|perplexity|ppl|[cw]er|fid|bp[bc]")
_SCORE = re.compile(
    r"acc(uracy)?\d*|f1|au(ro)?c|m?ap\d*|m?iou|dice|bleu\d*|rouge\w*|precision|recall|reward|top\d|r2|psnr|ssim"
)
_NO_RESULT = frozenset({
    "weight", "scale", "coef", "coeff", "factor", "std", "time", "runtime", "steps", "count", "grad", "mixed",
})  # fmt: skip
_VALIDATION = re.compile(r"(val|valid|validation|eval|evaluation|dev)(loss|acc)?\d*")


def is_context(name: str) -> bool:
    """Whether a column says who wrote a row or when, or is part of a span in JSON lines."""
    return name.lower() in _CONTEXT or name.startswith("trace_event.")


def names_a_run(name: str) -> bool:
    return bool(_RUN_NAME.fullmatch(name.lower()))


def is_settings_file(name: str) -> bool:
    """Whether a file is named like params.csv."""
    return bool(_SETTINGS_FILE.search(name.lower()))


def is_hyperparameter(name: str) -> bool:
    """Whether a column has the name of a common hyperparameter, such as `lr`."""
    return bool(_HYPERPARAMETER.fullmatch(name.lower()))


def is_place(name: str) -> bool:
    """Whether a column differs between the processes of one run, as `local_rank` and `device` do."""
    return bool(_PLACE.fullmatch(name.lower()))


@lru_cache(maxsize=4096)
def direction(name: str) -> bool | None:
    """Return True if higher is better, False if lower is, and None if the name does not say."""
    words = _words(name)
    if not _NO_RESULT.isdisjoint(words):
        return None
    if any(map(_LOSS.fullmatch, words)):
        return False
    return True if any(map(_SCORE.fullmatch, words)) else None


def is_validation(name: str) -> bool:
    return any(map(_VALIDATION.fullmatch, _words(name)))


def is_loss(name: str) -> bool:
    return direction(name) is False and "loss" in name.lower()


def by_importance(names: Iterable[str]) -> list[str]:
    """Sort the names whose direction is known: losses and errors before scores, and validation first."""

    def key(name: str) -> tuple[object, ...]:
        words = _words(name)
        return (
            direction(name),
            not is_validation(name),
            "test" in words,
            not is_loss(name),
            "step" in words,  # Lightning's val_loss_step is the loss of a single batch
            len([word for word in words if word not in ("train", "total")]),
            len(words),
        )

    return sorted((name for name in names if direction(name) is not None), key=key)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name.replace("mAP", "map").replace("IoU", "iou"))]
