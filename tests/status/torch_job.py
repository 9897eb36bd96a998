"""Two ranks on gloo, each with a DataLoader's worker. At step 5 the fault that is named strikes rank 1.

torch_job.py FAULT MEETING_FILE
"""

import ctypes
import os
import sys
import time

import torch
import torch.distributed as dist

import loghandlers

FAULT, MEETING = sys.argv[1:]
RANK = int(os.environ["RANK"])


def strikes(fault, step):
    return (fault, step, RANK) == (FAULT, 5, 1)


class Samples(torch.utils.data.Dataset):
    def __getitem__(self, step):
        with log.span("read"):
            if strikes("worker", step):
                time.sleep(0.5)  # so that its thread can send the earlier batches
                ctypes.PyDLL(None).sleep(600)  # which holds the GIL
            return torch.ones(1)


dist.init_process_group("gloo", f"file://{MEETING}", rank=RANK, world_size=2)
log = loghandlers.start_run("run")
batches = iter(torch.utils.data.DataLoader(Samples(), sampler=range(8), num_workers=1))
for step in range(8):
    with log.span("step", step=step):
        with log.span("data"):
            batch = next(batches)
        with log.span("forward"):
            if strikes("segfault", step):
                time.sleep(0.5)  # so that rank 0 surely waits
                ctypes.string_at(0)
            if strikes("exception", step):
                time.sleep(0.5)
                raise ValueError("a bad batch")
        if strikes("unmatched", step):
            with log.span("recv"):  # rank 0 sends nothing, and its all_reduce gets no partner
                dist.recv(batch, 0)
        with log.span("all_reduce"):
            dist.all_reduce(batch)
    log.info({"step": step, "loss": 1 / (step + 1)})
dist.destroy_process_group()
