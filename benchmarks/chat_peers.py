"""The Python contestants of chat.py: chat_peers.py NAME BENCHMARK_FOLDER CHATS OUTPUT_FOLDER THREADS"""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Each contestant imports only what it uses, since its memory is measured.
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

Chat = list[dict[str, str]]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANK, ALPHA = 16, 32
RECIPE: dict[str, Any] = {
    "per_device_train_batch_size": 16,
    "learning_rate": 1e-3,
    "warmup_steps": 15,
    "num_train_epochs": 1,
    "train_sampling_strategy": "sequential",
    "save_strategy": "no",
    "disable_tqdm": True,
}


def read_chats(path: Path) -> list[Chat]:
    return [json.loads(line)["messages"] for line in path.read_text().splitlines()]


def load_base() -> "PreTrainedModel":
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")


def save_start(folder: Path) -> None:
    import peft
    import torch

    torch.manual_seed(0)
    lora = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules="all-linear", task_type="CAUSAL_LM")
    peft.get_peft_model(load_base(), lora).save_pretrained(folder)


def exact_match(model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase", chats: list[Chat]) -> float:
    chats = sorted(chats, key=lambda chat: len(chat[0]["content"]))
    tokenizer.padding_side = "left"
    matches = 0
    for first in range(0, len(chats), 64):
        own = chats[first : first + 64]
        questions = [chat[:1] for chat in own]
        inputs = tokenizer.apply_chat_template(questions, add_generation_prompt=True, padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=24, use_cache=True)[:, inputs["input_ids"].size(1) :]
        answers = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        matches += sum(answer.strip() == chat[1]["content"] for answer, chat in zip(answers, own, strict=True))
    return matches / len(chats)


def train_with_trl(folder: Path, chats: list[Chat], output: Path, is_tuned: bool) -> dict[str, Any]:
    """TRL's default of bf16 is left off, since it is many times as slow on a processor without such instructions."""
    import datasets
    import peft
    import transformers
    import trl

    ends = [time.perf_counter()]

    class Clock(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, *_: object, **__: object) -> None:
            ends.append(time.perf_counter())

    settings = RECIPE | {"bf16": False, "use_cpu": True, "assistant_only_loss": True, "logging_steps": 1}
    trainer = trl.SFTTrainer(
        peft.PeftModel.from_pretrained(load_base(), folder / "start", is_trainable=True),
        args=trl.SFTConfig(str(output), gradient_checkpointing=not is_tuned, **settings),
        train_dataset=datasets.Dataset.from_list([{"messages": chat} for chat in chats]),
        callbacks=[Clock()],
    )
    results: dict[str, Any] = trainer.train().metrics
    if is_tuned:
        model = trainer.model.merge_and_unload().eval()
        results["eval_exact_match"] = exact_match(model, trainer.processing_class, read_chats(folder / "test.jsonl"))
    return results | {"losses": [entry["loss"] for entry in trainer.state.log_history[:-1]], "ends": ends}


def main() -> None:
    import torch
    from chat_by_hand import train_by_hand

    name, (folder, chats, output) = sys.argv[1], map(Path, sys.argv[2:5])
    torch.set_num_threads(int(sys.argv[5]))
    if name == "start":
        save_start(folder / "start")
        return
    if name.startswith("trl"):
        results = train_with_trl(folder, read_chats(chats), output, is_tuned=name == "trl_tuned")
    else:
        results = train_by_hand(folder, read_chats(chats), shares=name != "by_hand", compiles=name == "compiled")
    ends, losses = results.pop("ends"), results.pop("losses")
    history = [{"loss": loss, "step_ms_all": 1000 * (ends[i + 1] - ends[i])} for i, loss in enumerate(losses)]
    output.mkdir(exist_ok=True)
    (output / "all_results.json").write_text(json.dumps(results))
    (output / "trainer_state.json").write_text(json.dumps({"log_history": history}))


if __name__ == "__main__":
    main()
