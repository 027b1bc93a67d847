"""Lightning with its defaults, except that it logs and saves nothing."""

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from .job import Job, Sample, collate
from .usual_models import load_model


class Module(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.model = load_model(job).train()

    def training_step(self, batch: Sample) -> Tensor:
        loss = self.model(**batch)["loss"]
        if self.job.is_check:
            self.job.values.append(loss.item())
        return loss

    def on_train_batch_end(self, *_: object) -> None:
        self.job.end_step()

    def predict_step(self, batch: Sample) -> Tensor:
        if self.job.workload != "t5":
            return self.model(**batch)["scores"]
        tokens = self.model.generate(**batch, **{name: self.job.settings[name] for name in ("num_beams", "max_length")})
        self.job.add_tokens(tokens.tolist())
        self.job.end_step()
        return tokens

    def configure_optimizers(self) -> dict[str, object]:
        settings = self.job.settings
        optimizer = torch.optim.AdamW(self.parameters(), lr=settings["learning_rate"], weight_decay=0)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / settings["all_steps"])
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def run(job: Job) -> None:
    loaders = {
        split: DataLoader(job.samples(split), batch_size=job.settings["batch_size"], collate_fn=collate)
        for split in job.settings["splits"]
    }
    module = Module(job)
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=1, gradient_clip_val=1.0, logger=False, enable_checkpointing=False
    )
    if "train" in loaders:
        trainer.fit(module, loaders["train"])
    if "test" in loaders:
        outputs = trainer.predict(module, loaders["test"])
        if job.workload == "next_item":
            job.values.append(torch.cat(outputs).mean().item())
    job.finish()
