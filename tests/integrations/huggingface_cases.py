"""Use the real Trainer in many ways, each in a folder of its own. One program pays for one import."""

import importlib.util
import runpy
from contextlib import suppress
from pathlib import Path

import transformers

import loghandlers
from loghandlers.integrations.huggingface import LoghandlersCallback

counting = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/huggingface_train.py"))["counting"]
CONFIG = {"vocab_size": 32, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}


def new_model():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**CONFIG, bos_token_id=0, eos_token_id=0))


def trainer(folder, model=None, **options):
    evaluation = {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 2}
    options = {"learning_rate": 0.01, "max_steps": 6, "logging_steps": 1, **evaluation, **options}
    return transformers.Trainer(
        args=transformers.TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **options),
        train_dataset=counting(64),
        eval_dataset=counting(8),
        callbacks=[LoghandlersCallback()],
        **({"model": model} if model else {"model_init": new_model}),
    )


def late_evaluation(folder):
    first = trainer(folder)
    first.train()
    trainer(folder, first.model).evaluate()
    trainer(folder, transformers.GPT2LMHeadModel.from_pretrained(f"{folder}/checkpoint-4")).evaluate()
    trainer(folder).evaluate()


def diverging(folder):
    for name, rate, every in ("good", 0.01, 1), ("bad", 1e30, 1), ("unlogged", 1e30, 500):
        with loghandlers.start_run(f"{folder}/{name}"):
            trainer(folder, learning_rate=rate, eval_strategy="no", logging_steps=every).train()


def two_trials(folder):
    used = trainer(folder, learning_rate=0.0001)
    used.train()
    used.args.learning_rate = 0.01
    used.train()
    assert not vars(used).keys() & {"training_step", "compute_loss"} and "backward" not in vars(
        used.accelerator
    )


def search(folder):
    if importlib.util.find_spec("optuna"):
        import optuna

        trainer(folder).hyperparameter_search(
            lambda trial: {
                "learning_rate": trial.suggest_categorical("learning_rate", [0.0001, 0.001, 0.01])
            },
            n_trials=3,
            backend="optuna",
            sampler=optuna.samplers.BruteForceSampler(),
        )


def resumes(folder):
    trainer(folder).train()
    trainer(folder).train(f"{folder}/checkpoint-4")
    trainer(folder, learning_rate=0.02, max_steps=8).train(f"{folder}/checkpoint-6")


def crash(folder):
    model = new_model()
    model.register_forward_hook(lambda *_: 1 / 0)
    trainer(folder, model).train()


for case in late_evaluation, diverging, two_trials, search, resumes, crash:
    with suppress(ZeroDivisionError), loghandlers.start_run(case.__name__):
        case(case.__name__)
