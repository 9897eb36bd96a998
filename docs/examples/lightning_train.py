"""Lightning on two CPU ranks: python lightning_train.py. Kill it and start it again, and it resumes."""

import argparse
import glob
import os

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

import loghandlers
from loghandlers.integrations.lightning import LoghandlersLogger


class Regression(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.linear = torch.nn.Linear(4, 1)

    def loss(self, batch):
        inputs, targets = batch
        return torch.nn.functional.mse_loss(self.linear(inputs), targets)

    def training_step(self, batch):
        loss = self.loss(batch)
        self.log("loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


def batches(count):
    inputs = torch.randn(count, 4)
    return DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True)), batch_size=8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--folder", default="run")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--lr", type=float, default=0.01)
    options = parser.parse_args()
    loghandlers.start_run(options.folder)
    torch.manual_seed(0)
    trainer = lightning.Trainer(
        logger=LoghandlersLogger(),
        accelerator="cpu",
        devices=2,
        max_steps=options.steps,
        log_every_n_steps=1,
        enable_progress_bar=False,
        callbacks=[ModelCheckpoint(options.folder, save_on_train_epoch_end=False)],
    )
    checkpoint = max(glob.glob(f"{options.folder}/*.ckpt"), key=os.path.getmtime, default=None)
    trainer.fit(Regression(options.lr), batches(160), batches(32), ckpt_path=checkpoint)
