"""Records what Hugging Face computes, for the C++ tests to compare with. Run it through scripts/record-reference."""

import copy
import json
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

HERE = Path(__file__).parent
VERSIONS = {"transformers": transformers.__version__, "torch": torch.__version__}

MODEL = {"vocab_size": 13, "n_positions": 8, "n_embd": 8, "n_layer": 2, "n_head": 2}
NO_DROPOUT = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
# 50 batches make 16 windows of 3 and one of 2, so the run crosses short windows and epoch ends.
SAMPLES = 100
ARGUMENTS = {
    "max_steps": 50,
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 3,
    "learning_rate": 3e-3,
    "warmup_steps": 5,
    "weight_decay": 0.1,
    "max_grad_norm": 1.5,
    "logging_steps": 1,
    "save_strategy": "no",
    "train_sampling_strategy": "sequential",
    "disable_tqdm": True,
}

BASE_RATE = 0.5
SCHEDULES = [
    ("linear", {}),
    ("cosine", {}),
    ("cosine", {"num_cycles": 1.5}),
    ("cosine_with_restarts", {}),
    ("cosine_with_restarts", {"num_cycles": 3}),
    ("polynomial", {}),
    ("polynomial", {"power": 2.5, "lr_end": 0.01}),
    ("constant", {}),
    ("constant_with_warmup", {}),
    ("inverse_sqrt", {}),
    ("inverse_sqrt", {"timescale": 7}),
    ("cosine_with_min_lr", {"min_lr": 0.05}),
    ("cosine_with_min_lr", {"min_lr_rate": 0.3, "num_cycles": 2}),
    ("warmup_stable_decay", {"num_decay_steps": 6}),
    ("warmup_stable_decay", {"num_decay_steps": 6, "warmup_type": "cosine", "decay_type": "1-sqrt"}),
    ("warmup_stable_decay", {"num_decay_steps": 5, "num_stable_steps": 3, "decay_type": "linear"}),
    ("warmup_stable_decay", {"num_decay_steps": 6, "warmup_type": "1-sqrt", "min_lr_ratio": 0.1}),
]
PLATEAU_READINGS = [1.0, 0.9, 0.95, 0.9, 0.89999, 0.91, 0.7, 0.8, 0.8, 0.8, 0.69, 0.8, 0.9, 0.9, 0.9, 1.2, 1.0, 1.0]
PLATEAUS = [
    {"patience": 1},
    {"patience": 0, "factor": 0.5, "cooldown": 2, "min_lr": 0.1},
    {"patience": 0, "eps": 1e-4},
    {"patience": 1, "factor": 0.3, "mode": "max"},
    {"patience": 2, "threshold": 0.15, "threshold_mode": "abs"},
]


def make_data():
    ids = torch.randint(MODEL["vocab_size"], (SAMPLES, MODEL["n_positions"]))
    ids[:, 1::2] = ids[:, 0::2]  # Something to learn.
    mask = (torch.arange(MODEL["n_positions"]) < torch.randint(2, MODEL["n_positions"] + 1, (SAMPLES, 1))).long()
    labels = ids.masked_fill(mask == 0, -100)
    labels[:, 0] = -100  # Hugging Face counts this label, though the shift drops it.
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


def weights(model):
    return {name: parameter.detach().clone() for name, parameter in model.named_parameters()}


def train(model, data):
    rows = [{name: column[i] for name, column in data.items()} for i in range(SAMPLES)]
    with tempfile.TemporaryDirectory() as folder:
        args = transformers.TrainingArguments(output_dir=folder, use_cpu=True, **ARGUMENTS)
        trainer = transformers.Trainer(model=model, args=args, train_dataset=rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    steps = [entry for entry in trainer.state.log_history if "loss" in entry]
    return {key: [entry[key] for entry in steps] for key in ("loss", "learning_rate", "grad_norm", "epoch")}


def record_training():
    torch.manual_seed(0)
    config = transformers.GPT2Config(**MODEL, **NO_DROPOUT, initializer_range=0.2, bos_token_id=0, eos_token_id=0)
    initial = transformers.GPT2LMHeadModel(config)
    data = make_data()
    groups = {"initial": weights(initial), "data": data}
    with torch.no_grad():
        # Padding on the left too, where the mask changes what real tokens see.
        probe = {"input_ids": data["input_ids"][:4].clone(), "attention_mask": data["attention_mask"][:4].flip(1)}
        groups["probe"] = probe | {"logits": initial(**probe).logits}
    curves = {}
    for name, dtype in (("float32", torch.float32), ("float64", torch.float64)):
        model = copy.deepcopy(initial).to(dtype)
        curves[name] = train(model, data)
        groups[name] = weights(model)
    tensors = {f"{group}/{name}": value for group, members in groups.items() for name, value in members.items()}
    save_file(tensors, HERE / "training.safetensors")
    write_json("training.json", {"versions": VERSIONS, "model": MODEL, "arguments": ARGUMENTS, **curves})


def rates_of(name, options, warmup, total, step_arguments):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=BASE_RATE)
    scheduler = transformers.get_scheduler(name, optimizer, warmup, total, scheduler_specific_kwargs=options)
    rates = []
    for arguments in step_arguments:
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*arguments)
    return {"name": name, "options": options, "warmup": warmup, "total": total, "rates": rates}


def record_schedules():
    # Three steps past the end, where a host that owns the loop can go.
    curves = [
        rates_of(name, options, warmup, total, [()] * (total + 3))
        for name, options in SCHEDULES
        for warmup, total in ((0, 12), (5, 23))
    ]
    readings = [(value,) for value in PLATEAU_READINGS]
    plateaus = [rates_of("reduce_lr_on_plateau", options, 0, 1, readings) for options in PLATEAUS]
    write_json(
        "schedules.json",
        {"versions": VERSIONS, "rate": BASE_RATE, "curves": curves, "readings": PLATEAU_READINGS, "plateaus": plateaus},
    )


def write_json(name, content):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (HERE / name).write_text("{\n" + lines + "\n}\n")


if __name__ == "__main__":
    record_training()
    record_schedules()
