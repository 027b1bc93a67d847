"""Each workload's model as a Python user would have it: from transformers, or else written in plain torch.nn."""

from typing import Any

from next_item_model import NextItem, NextItemConfig
from safetensors.torch import load_file
from torch import Tensor, nn

from .job import Job
from .lora import with_adapters


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.net = mlp()

    def forward(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": nn.functional.cross_entropy(self.net(inputs), labels)}


class Recommender(nn.Module):  # type: ignore[misc]
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.top_k = settings["top_k"]
        self.net = NextItem(NextItemConfig(num_items=settings["num_items"], dropout=settings["dropout"]))

    def forward(self, item_id: Tensor, item_id_length: Tensor) -> dict[str, Tensor]:
        batch = {"item_id": item_id, "item_id_length": item_id_length}
        if self.training:
            return {"loss": self.net(batch)}
        return {"scores": self.net.score_last(batch)[0].topk(self.top_k).values}


def load_model(job: Job) -> nn.Module:
    if job.workload in ("mlp", "next_item"):
        model = Classifier() if job.workload == "mlp" else Recommender(job.settings)
        model.net.load_state_dict(load_file(job.folder / "model/model.safetensors"))
        return model
    import transformers

    if job.workload == "chat":
        model = transformers.AutoModelForCausalLM.from_pretrained(job.folder / "model", use_cache=False)
        return with_adapters(model, job.folder / "adapter")
    kind = {"gpt": "AutoModelForCausalLM", "bert": "AutoModelForSequenceClassification", "t5": "AutoModelForSeq2SeqLM"}
    return getattr(transformers, kind[job.workload]).from_pretrained(job.folder / "model", **job.settings["config"])
