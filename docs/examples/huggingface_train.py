"""Hugging Face's Trainer on a tiny GPT-2. Kill it and start it again, and it resumes. On two CPU ranks:

torchrun --nproc-per-node 2 --master-addr 127.0.0.1 huggingface_train.py
"""

import argparse
import glob
import os

import transformers

import loghandlers
from loghandlers.integrations.huggingface import LoghandlersCallback


def counting(count):
    """Sequences in which each token is one more than the last."""
    sequences = ([(start + n) % 32 for n in range(8)] for start in range(count))
    return [{"input_ids": tokens, "labels": tokens} for tokens in sequences]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--folder", default="run")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--lr", type=float, default=0.01)
    options = parser.parse_args()
    loghandlers.start_run(options.folder)
    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    trainer = transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        transformers.TrainingArguments(
            options.folder,
            use_cpu=True,
            max_steps=options.steps,
            learning_rate=options.lr,
            logging_steps=1,
            eval_strategy="steps",
            eval_steps=10,
            save_steps=10,
            disable_tqdm=True,
            ddp_find_unused_parameters=False,
        ),
        train_dataset=counting(160),
        eval_dataset=counting(32),
        callbacks=[LoghandlersCallback()],
    )
    # A checkpoint is whole once it has the Trainer's state.
    state = max(glob.glob(f"{options.folder}/*/trainer_state.json"), key=os.path.getmtime, default=None)
    trainer.train(resume_from_checkpoint=state and os.path.dirname(state))
