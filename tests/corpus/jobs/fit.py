"""Trains a tiny model with Lightning."""

import time

import hangs
import lightning
import phases
import torch
from scenario import SIZE, STEPS, Schedule


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(16, 1)

    def training_step(self, batch, _):
        time.sleep(0.1)  # This stands for a larger model, and leaves the cores to others.
        loss = self.layer(batch).square().mean()
        self.log("loss", loss, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Action(lightning.Callback):
    def __init__(self):
        self.schedule = Schedule(vars(hangs), vars(phases))

    def on_train_batch_end(self, *_):
        self.schedule.advance()


trainer = lightning.Trainer(
    accelerator="cpu",
    devices=SIZE,
    strategy="ddp",
    max_steps=2 * STEPS,
    callbacks=[Action()],
    logger=False,
    enable_checkpointing=False,
)
trainer.fit(Regression(), torch.utils.data.DataLoader(torch.randn(1000, 16), batch_size=4))
