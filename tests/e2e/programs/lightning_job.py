"""A Lightning script, which starts its own ranks. Its arguments are a fault and a rank."""

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: torch.Tensor, step: int) -> torch.Tensor:
        import faults  # It reads the rank, which only now is known.

        faults.load_batch(step)
        return self.layer(batch).sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_checkpointing=False
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(64, 4)))
