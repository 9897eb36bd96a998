"""Train on two ranks, of which rank 1 sleeps: once in `forward`, and once in its dataset.

slow_rank.py lightning|huggingface
"""

import multiprocessing
import os
import runpy
import sys
import time
from pathlib import Path

import torch

import loghandlers

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / f"docs/examples/{sys.argv[1]}_train.py"))
STEPS = 12
if sys.argv[1] == "lightning":
    import lightning
else:
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class Samples(torch.utils.data.Dataset):
    def __init__(self, samples, pause):
        self.samples, self.pause = samples, pause

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        self.pause("data")
        return self.samples[index]


def with_lightning(pause):
    model = EXAMPLE["Regression"](0.01)
    model.linear.register_forward_hook(lambda *_: pause("forward"))
    options = {"enable_checkpointing": False, "enable_progress_bar": False, "log_every_n_steps": 1}
    trainer = lightning.Trainer(
        logger=EXAMPLE["LoghandlersLogger"](), accelerator="cpu", devices=2, max_steps=STEPS, **options
    )
    trainer.fit(model, torch.utils.data.DataLoader(Samples(EXAMPLE["batches"](64).dataset, pause)))


def with_huggingface(pause):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1))
    model.register_forward_hook(lambda *_: pause("forward"))
    options = {"per_device_train_batch_size": 1, "save_strategy": "no", "disable_tqdm": True}
    arguments = TrainingArguments("out", use_cpu=True, max_steps=STEPS, **options)
    data = Samples(EXAMPLE["counting"](64), pause)
    Trainer(model, arguments, train_dataset=data, callbacks=[EXAMPLE["LoghandlersCallback"]()]).train()


def train(rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    torch.distributed.init_process_group(
        "gloo", f"file://{os.path.abspath('meeting')}", rank=rank, world_size=2
    )
    for slow in "forward", "data":
        with loghandlers.start_run(slow):
            globals()[f"with_{sys.argv[1]}"](
                lambda place, slow=slow: time.sleep(0.15 * rank * (place == slow))
            )


ranks = [multiprocessing.get_context("fork").Process(target=train, args=(rank,)) for rank in (0, 1)]
for process in ranks:
    process.start()
for process in ranks:
    process.join()
sys.exit(any(process.exitcode for process in ranks))
