"""A callback for Hugging Face's Trainer."""

import math
import os
import re
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from transformers import Trainer, TrainerCallback

from loghandlers.integrations.run import RunLog, find_caller
from loghandlers.records.launchers import state_rank
from loghandlers.records.rows import TRACE_EVENT

_NO_SETTINGS = ("logging_dir", "resume_from_checkpoint")  # they change with every start
_END = object()
_trained_steps: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()  # by model


class LoghandlersCallback(TrainerCallback):
    """Logs metrics, hyperparameters and spans on every rank, through the ordinary logger `name`."""

    def __init__(self, name: str = "train") -> None:
        self._run = RunLog(name)
        self._training: _Training | None = None
        self._last_span = 0  # when the last evaluation outside training ended

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if self._training:
            self._training.detach()
        if args.world_size > 1:
            state_rank(args.process_index)
        params = {name: value for name, value in args.to_dict().items() if name not in _NO_SETTINGS}
        params |= state.trial_params or {}
        if hasattr(getattr(model, "config", None), "to_diff_dict"):
            params["model"] = model.config.to_diff_dict()
        is_resumed = state.global_step > 0
        self._run.begin_training(state.global_step + 1 if is_resumed else 0, state.trial_name)
        self._run.params(params, if_changed=is_resumed)
        self._training = _Training(self._run, find_caller(Trainer), state)

    def on_train_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if self._training:
            self._training.detach()
        if model is not None:
            is_best = args.load_best_model_at_end and getattr(state, "best_global_step", None)
            _trained_steps[model] = state.best_global_step if is_best else state.global_step

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._run.begin("step", state.global_step + 1)

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._run.end("step")

    def on_log(
        self, args: Any, state: Any, control: Any, logs: Any = None, model: Any = None, **_: Any
    ) -> None:
        if self._training and self._training.is_attached:
            self._run.metrics(self._training.with_true_loss(logs or {}), state.global_step)
        else:
            self._run.metrics(logs or {}, self._step_of(model, state))

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: Any = None, model: Any = None, **_: Any
    ) -> None:
        """Outside training no hook comes before an evaluation, so its span counts back by its runtime."""
        if not (self._training and self._training.is_attached):
            times = (value for key, value in reversed((metrics or {}).items()) if key.endswith("_runtime"))
            end = time.time_ns() // 1000
            start, self._last_span = max(end - round(next(times, 0) * 1e6), self._last_span), end
            event = {"ph": "X", "ts": start, "dur": max(end - start, 0)}
            self._run.log.info("evaluate", extra={"step": self._step_of(model, state), TRACE_EVENT: event})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_training": None}

    def _step_of(self, model: Any, state: Any) -> int:
        """The step at which a model was saved or left, if it is evaluated outside training."""
        if model is not None and model in _trained_steps:
            return _trained_steps[model]
        folder = os.path.basename(os.path.normpath(str(getattr(model, "name_or_path", ""))))
        saved = re.fullmatch(r"checkpoint-(\d+)", folder)
        return int(
            saved[1] if saved and not state.global_step and self._run.has_metrics() else state.global_step
        )


class _Training:
    """Wraps a Trainer's methods for one `train`, since no hook comes before its data, forward or save."""

    def __init__(self, run: RunLog, trainer: Any, state: Any) -> None:
        self.is_attached = True
        self._run = run
        self._state = state
        self._wrapped: list[tuple[Any, str, Any]] = []  # an object, a method's name, and its own attribute
        self._losses = self._bad_losses = (
            0  # how many since the last row, and how many of the last not finite
        )
        self._wrap(trainer, "_run_epoch", self._epoch)
        self._wrap(trainer, "get_batch_samples", self._batches)
        self._wrap(trainer, "training_step", self._training_step)
        self._wrap(trainer, "compute_loss", self._forward)
        self._wrap(getattr(trainer, "accelerator", None), "backward", partial(self._timed, "backward", 1))
        self._wrap(trainer, "_evaluate", partial(self._timed, "evaluate", 0))
        self._wrap(trainer, "_save_checkpoint", partial(self._timed, "checkpoint", 0))
        if trainer is not None and trainer.args.world_size > 1:  # the ranks add up their tokens
            self._wrap(trainer, "_get_num_items_in_batch", partial(self._timed, "all_gather", 1))
        self._is_filtered = trainer is not None and trainer.args.logging_nan_inf_filter
        self._is_in_step = False

    def detach(self, error: BaseException | None = None) -> None:
        self.is_attached = False
        self._run.end_all(error)
        while self._wrapped:
            owner, name, own = self._wrapped.pop()
            setattr(owner, name, own) if own else vars(owner).pop(name, None)

    def with_true_loss(self, logs: dict[str, Any]) -> dict[str, Any]:
        """Undo the Trainer's filter, which reports a loss of NaN as the earlier ones' mean, or as 0.

        One bad batch among good ones is what that filter is for, and stays hidden.
        """
        names = logs.keys() & {"loss", "train_loss"}
        has_diverged = self._bad_losses >= (1 if self._losses < 2 else 2)
        if names:
            self._losses = 0
        return logs | dict.fromkeys(names, math.nan) if has_diverged else logs

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        if method := getattr(owner, name, None):
            self._wrapped.append((owner, name, vars(owner).get(name)))
            setattr(owner, name, partial(wrapper, method))

    def _timed(self, name: str, ahead: int, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Work for the coming step has that step's number, which is one `ahead`."""
        with self._run.log.span(name, step=self._state.global_step + ahead):
            return method(*args, **kwargs)

    def _epoch(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except BaseException as error:  # of which no hook tells
            self.detach(error)
            raise

    def _batches(
        self, method: Callable[..., Any], batches: Iterator[Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        def timed() -> Iterator[Any]:
            while (batch := self._timed("data", 1, next, batches, _END)) is not _END:
                yield batch

        return method(timed(), *args, **kwargs)

    def _forward(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """An evaluation computes losses too, which are not timed one by one."""
        return (
            self._timed("forward", 1, method, *args, **kwargs)
            if self._is_in_step
            else method(*args, **kwargs)
        )

    def _training_step(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._is_in_step = True
        loss = method(*args, **kwargs)
        self._is_in_step = False
        if self._is_filtered and loss.device.type != "xla":  # the Trainer reads the value next, but not there
            self._losses += 1
            self._bad_losses = 0 if loss.isfinite().all() else self._bad_losses + 1
        return loss
