"""What the benchmark trains, who trains it, and the targets."""

from typing import Any, NamedTuple

Settings = dict[str, Any]
LAPS = 5


class Contestant(NamedTuple):
    title: str
    module: str  # In benchmarks/contestants.
    arguments: Settings
    compiles: bool = False


CONTESTANTS = {
    "stoker": Contestant("Stoker", "stoker", {}),
    "graphs": Contestant("Stoker, cuda_graphs", "stoker", {"cuda_graphs": True}),
    "kernels": Contestant("Stoker, use_cuda_kernels", "stoker", {"use_cuda_kernels": True}),
    "both": Contestant("Stoker, both", "stoker", {"cuda_graphs": True, "use_cuda_kernels": True}),
    "trainer": Contestant("Trainer", "hugging_face", {}),
    "compiled": Contestant("Trainer, torch_compile", "hugging_face", {"torch_compile": True}, compiles=True),
    "by_hand": Contestant("By hand, reduce-overhead", "by_hand_gpu", {}, compiles=True),
}
REFERENCE = Contestant("Trainer, float32", "hugging_face", {"bf16": False})


class Workload(NamedTuple):
    title: str
    settings: Settings  # The warm-up is a whole number of laps.
    in_rehearsal: Settings
    over_eager: float
    over_compiled: float
    tokens_a_second: int = 0

    def settings_for(self, is_rehearsal: bool) -> Settings:
        settings = self.settings | (SHORT | self.in_rehearsal if is_rehearsal else {})
        steps = LAPS * settings["lap_steps"]
        return settings | {"steps": steps, "all_steps": max(settings["warmup_steps"] + steps, settings["check_steps"])}


def gpt(**sizes: int) -> Settings:
    return {"workload": "gpt", "trains_without_logits": True} | {
        "model": sizes | {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    }


def bert(**sizes: int) -> Settings:
    return {"workload": "bert", "pad_to_multiple_of": 8} | {
        "model": sizes | {"num_labels": 77, "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1},
        "without_dropout": {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
    }


def llama(heads: tuple[int, int], **sizes: int) -> Settings:
    sizes |= {"num_attention_heads": heads[0], "num_key_value_heads": heads[1]}
    # The head is frozen, so in a narrow model it needs larger weights for the loss to be able to fall.
    weights = {"tie_word_embeddings": True, "initializer_range": 0.5 / sizes["hidden_size"] ** 0.5}
    return {"workload": "chat", "pad_to_multiple_of": 8, "model": sizes | weights}


SHORT = {"warmup_steps": 4, "lap_steps": 4, "check_steps": 24, "learning_rate": 3e-3}
WORKLOADS = {
    "mlp": Workload(
        "MLP",
        {"workload": "mlp", "model": {}, "batch_size": 64, "learning_rate": 1e-3}
        | {"warmup_steps": 200, "lap_steps": 200, "check_steps": 100},
        {"learning_rate": 1e-3},
        over_eager=5,
        over_compiled=1.2,
    ),
    "gpt": Workload(
        "Small GPT",
        gpt(vocab_size=65, n_positions=64, n_embd=128, n_layer=4, n_head=4)
        | {"batch_size": 12, "learning_rate": 1e-3, "warmup_steps": 50, "lap_steps": 50, "check_steps": 24},
        gpt(vocab_size=65, n_positions=16, n_embd=32, n_layer=1, n_head=2),
        over_eager=5,
        over_compiled=1.2,
    ),
    "gpt2": Workload(
        "GPT-2 124M",
        gpt(vocab_size=50257, n_positions=1024, n_embd=768, n_layer=12, n_head=12)
        | {"batch_size": 16, "learning_rate": 1e-4, "warmup_steps": 12, "lap_steps": 6, "check_steps": 16},
        gpt(vocab_size=501, n_positions=64, n_embd=32, n_layer=1, n_head=2) | {"batch_size": 2},
        over_eager=1.5,
        over_compiled=1,
        tokens_a_second=300_000,
    ),
    "bert": Workload(
        "BERT-base",
        bert(vocab_size=30522, hidden_size=768, intermediate_size=3072, num_hidden_layers=12, num_attention_heads=12)
        | {"batch_size": 32, "learning_rate": 5e-5, "warmup_steps": 160, "lap_steps": 40, "check_steps": 32},
        bert(vocab_size=501, hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2)
        | {"batch_size": 8, "learning_rate": 1e-2},
        over_eager=2.5,
        over_compiled=1.2,
    ),
    "chat": Workload(
        "SmolLM2-135M with LoRA",
        llama(vocab_size=49152, hidden_size=576, intermediate_size=1536, num_hidden_layers=30, heads=(9, 3))
        | {"batch_size": 16, "learning_rate": 1e-3, "warmup_steps": 60, "lap_steps": 20, "check_steps": 24},
        llama(vocab_size=501, hidden_size=32, intermediate_size=64, num_hidden_layers=1, heads=(4, 2))
        | {"batch_size": 4, "learning_rate": 2e-2},
        over_eager=2,
        over_compiled=1.3,
    ),
}
