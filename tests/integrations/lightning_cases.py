"""Use the real Lightning in many ways, each in a folder of its own. One program pays for one import."""

import logging
import pickle
import runpy
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import lightning
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint

import loghandlers
from loghandlers.integrations.lightning import LoghandlersLogger

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/lightning_train.py"))
batches = EXAMPLE["batches"]
logging.getLogger("lightning.pytorch").setLevel("ERROR")


class Model(EXAMPLE["Regression"]):
    test_step = EXAMPLE["Regression"].validation_step


def trainer(folder, epochs=3, logger=None, *, after_validation=False, **options):
    """Four steps are an epoch."""
    saves = ModelCheckpoint(folder, "{epoch}", save_top_k=-1, save_on_train_epoch_end=not after_validation)
    return lightning.Trainer(
        logger=logger or LoghandlersLogger(),
        accelerator="cpu",
        max_epochs=epochs,
        log_every_n_steps=1,
        enable_progress_bar=False,
        callbacks=[saves, LearningRateMonitor()],
        **options,
    )


def fit(folder, lr=0.01, epochs=3, resume=None, **options):
    trainer(folder, epochs, **options).fit(Model(lr), batches(32), batches(8), ckpt_path=resume)


def late_validation(folder):
    fit(folder)
    trainer(folder).validate(Model(0.5), batches(8), ckpt_path=f"{folder}/epoch=1.ckpt", verbose=False)


def two_trials(folder):
    logger = LoghandlersLogger()
    for lr in 0.001, 0.1:
        fit(f"{folder}/{lr}", lr, logger=logger)


def resumes(folder, **options):
    fit(folder, **options)
    fit(folder, 0.01, 4, f"{folder}/epoch=1.ckpt", **options)
    fit(folder, 0.02, 5, f"{folder}/epoch=3.ckpt", **options)


def resumes_after_validation(folder):
    resumes(folder, after_validation=True)


def no_autolog(folder):
    fit(folder, epochs=1, enable_autolog_hparams=False, num_sanity_val_steps=0)


def crash(folder):
    model = Model(0.1)
    model.loss = lambda batch: 1 / 0
    trainer(folder, num_sanity_val_steps=0).fit(model, batches(32))


def hang(folder):
    """The status at a moment inside the dataset, and inside the model."""

    def look():
        with Path(folder, "seen.txt").open("a") as seen:
            print(*loghandlers.read_status(folder)[0]["spans"], file=seen)
        time.sleep(0.001)

    def data():
        look()
        yield from batches(8)

    model = Model(0.1)
    model.linear.register_forward_hook(lambda *_: look())
    trainer(folder, 1, num_sanity_val_steps=0).fit(
        model, type("Data", (), {"__iter__": lambda self: data()})()
    )


def left_as_it_was(folder):
    logger = pickle.loads(pickle.dumps(LoghandlersLogger()))  # as ddp_spawn does
    logger.log_hyperparams(Namespace(api_key="k", seed=1))
    used = lightning.Trainer(logger=logger, max_steps=2, accelerator="cpu", default_root_dir=folder)
    model, callbacks = Model(0.1), list(used.callbacks)
    used.fit(model, batches(16))
    used.test(model, batches(16), verbose=False)
    assert used.callbacks == callbacks
    assert "save_checkpoint" not in vars(used) and "advance" not in vars(used.fit_loop.epoch_loop)


def rank_without_a_group(folder):
    """As under XLA, where neither torch.distributed nor the environment has the rank. This case is last."""
    used = trainer(folder, 1)
    used.strategy.global_rank, used.strategy.world_size = 3, 4
    used.fit(Model(0.1), batches(8))


for case in (
    late_validation,
    two_trials,
    resumes,
    resumes_after_validation,
    no_autolog,
    crash,
    hang,
    left_as_it_was,
    rank_without_a_group,
):
    with suppress(ZeroDivisionError), loghandlers.start_run(case.__name__):
        case(case.__name__)
