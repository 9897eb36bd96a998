"""A logger for Lightning's Trainer."""

import os
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger

from loghandlers.integrations.run import RunLog, find_caller
from loghandlers.logger import RowLogger
from loghandlers.records.launchers import state_rank


class LoghandlersLogger(Logger):
    """Logs metrics, hyperparameters and spans on every rank, through the ordinary logger `name`.

    `save_dir` is where Lightning puts files of its own, such as checkpoints; the handlers decide ours.
    """

    def __init__(self, name: str = "train", *, save_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self._name = name
        self._save_dir = None if save_dir is None else os.fspath(save_dir)
        self._run = RunLog(name)
        self._params: dict[str, Any] = {}
        self._has_new_params = False
        self._call: _Call | None = (
            None  # the Trainer's `fit`, `validate`, `test` or `predict` that is running
        )

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> str:
        """Empty, since a resumed run goes on in the same folder."""
        return ""

    @property
    def save_dir(self) -> str | None:
        return self._save_dir

    @property
    def experiment(self) -> RowLogger:
        """The package's logger. Lightning reads this on every rank as a call begins, which we follow."""
        trainer = None if self._call else find_caller(Trainer)
        if trainer is not None and trainer.state.status == "running" and self in trainer.loggers:
            self._call = _Call(self, trainer)
        return self._run.log

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self.save()
        self._run.metrics(*(self._call.placed(metrics, step) if self._call else (metrics, step)))

    def log_hyperparams(self, params: Mapping[str, Any] | Namespace, *args: Any, **kwargs: Any) -> None:
        """Collect hyperparameters. `save` logs them as one row."""
        self._params.update(vars(params) if isinstance(params, Namespace) else params)
        self._has_new_params = True

    def save(self) -> None:
        call = self._call
        if not self._has_new_params or (call and call.is_fit and not call.has_begun):
            return
        self._has_new_params = False
        if call is None or call.is_fit or not self._run.has_params():  # an evaluation changes no setting
            self._run.params(self._params, if_changed=True)

    def finalize(self, status: str) -> None:
        if call := self._call:
            call.has_begun = True
        self.save()
        if call:
            self._call = None
            call.detach()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_call": None}

    def _begin_training(self, first_step: int) -> None:
        self._run.begin_training(first_step)
        self._run.params(self._params, if_changed=first_step > 0)
        self._has_new_params = False


class _Call(Callback):
    """Follows one call of a Trainer, such as `fit`: where it begins, and its spans."""

    def __init__(self, logger: LoghandlersLogger, trainer: Trainer) -> None:
        """Go first among the callbacks, so that a step ends before its checkpoint begins."""
        self.is_fit = trainer.state.fn == "fit"
        self.has_begun = False
        self._logger = logger
        self._run = logger._run
        self._trainer = trainer
        self._skipped = 0  # steps that Lightning has counted though it never took them
        self._checkpoint: tuple[int, int] | None = None  # the step and epoch of the one that is evaluated
        if trainer.world_size > 1:
            state_rank(trainer.global_rank)
        save, fetch = trainer.save_checkpoint, trainer.fit_loop.epoch_loop.advance

        def save_checkpoint(*args: Any, **kwargs: Any) -> None:  # only rank 0 has a hook after a save
            with self._run.log.span("checkpoint", step=trainer.global_step):
                save(*args, **kwargs)

        def advance(*args: Any, **kwargs: Any) -> None:  # no hook comes before a batch is fetched
            self._begin("data")
            try:
                fetch(*args, **kwargs)
            except StopIteration:
                self._run.cancel("data")
                raise
            self._run.cancel("data")

        trainer.callbacks = [self, *trainer.callbacks]
        trainer.save_checkpoint = save_checkpoint
        trainer.fit_loop.epoch_loop.advance = advance

    def detach(self) -> None:
        trainer = self._trainer
        self._run.end_all()
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not self]
        vars(trainer).pop("save_checkpoint", None)
        vars(trainer.fit_loop.epoch_loop).pop("advance", None)

    def placed(self, metrics: Mapping[str, Any], step: int | None) -> tuple[Mapping[str, Any], int | None]:
        """Give a row its true step, unless it has a step of its own, as those of validation batches do."""
        if step != self._counted_steps() or (self._checkpoint and "epoch" not in metrics):
            return metrics, step
        if self._checkpoint:
            return {**metrics, "epoch": self._checkpoint[1]}, self._checkpoint[0]
        self._count_skipped_steps()
        return metrics, self._counted_steps() - self._skipped

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        if not self.is_fit and checkpoint.get("global_step"):
            loop = checkpoint.get("loops", {}).get("fit_loop", {}).get("epoch_loop.state_dict", {})
            last = checkpoint["global_step"] - 1  # which is too high with several optimizers
            self._checkpoint = min(last, loop.get("_batches_that_stepped", last)), checkpoint.get("epoch", 0)

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        if not trainer.global_step:
            self._begin_training()

    def on_train_batch_start(self, *_: Any) -> None:
        self._run.end("data")
        if not self.has_begun:  # a resume first repeats the end of its checkpoint's step
            self._begin_training()
        self._begin("step")
        self._begin("forward")

    def on_before_backward(self, *_: Any) -> None:
        self._run.end("forward")
        self._begin("backward")

    def on_after_backward(self, *_: Any) -> None:
        self._run.end("backward")

    def on_train_batch_end(self, *_: Any) -> None:
        self._run.end("forward")
        self._run.end("step")

    def on_validation_start(self, *_: Any) -> None:
        self._begin("evaluate")

    def on_validation_end(self, *_: Any) -> None:
        self._run.end("evaluate")

    on_test_start, on_test_end = on_validation_start, on_validation_end

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._run.end_all(exception)

    def _begin(self, name: str) -> None:
        self._run.begin(name, self._trainer.global_step)

    def _begin_training(self) -> None:
        self._count_skipped_steps()
        self.has_begun = True
        self._logger._begin_training(self._counted_steps() - self._skipped)

    def _counted_steps(self) -> int:
        """The step that Lightning gives a row now."""
        return int(self._trainer.fit_loop.epoch_loop._batches_that_stepped)

    def _count_skipped_steps(self) -> None:
        """After a resume from the end of an epoch, Lightning counts one step too many."""
        if self.is_fit and not self.has_begun and self._trainer.lightning_module.automatic_optimization:
            self._skipped = max(self._counted_steps() - self._trainer.global_step, 0)
