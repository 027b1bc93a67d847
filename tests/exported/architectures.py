"""Tiny random models, each with a function that makes a batch of so many rows and of a smaller or a larger size."""

import plain_models as plain
import timm
import torch
import transformers
from torch import nn

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SIZES | {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 8}
SEQ2SEQ = {"vocab_size": 50, "d_model": 16, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SEQ2SEQ |= {"decoder_start_token_id": 1} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
}
VISION = SIZES | {"image_size": 32, "patch_size": 8, "num_labels": 5}


def ids(rows, length):
    return torch.randint(3, 50, (rows, length))


def classes(rows):
    return torch.randint(5, (rows,))


def padded(rows, is_larger):
    tokens = ids(rows, 11 if is_larger else 7)
    mask = torch.ones_like(tokens)
    mask[0, -2:] = 0
    return {"input_ids": tokens * mask, "attention_mask": mask}


def tokens(rows, is_larger):
    batch = padded(rows, is_larger)
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


def sentences(rows, is_larger):
    return padded(rows, is_larger) | {"labels": classes(rows)}


def pairs(rows, is_larger):
    return padded(rows, is_larger) | {"labels": ids(rows, 6 if is_larger else 4)}


def sequences(rows, is_larger):
    return {"inputs": ids(rows, 11 if is_larger else 7), "labels": classes(rows)}


def images(name, smaller, larger, has_labels=True):
    def make(rows, is_larger):
        batch = {name: torch.randn(rows, 3, *(larger if is_larger else smaller))}
        return batch | {"labels": classes(rows)} if has_labels else batch

    return make


def speech(rows, is_larger):
    return {"input_values": torch.randn(rows, 260 if is_larger else 200), "labels": classes(rows)}


def transcripts(rows, is_larger):
    return {"input_features": torch.randn(rows, 8, 20), "labels": ids(rows, 6 if is_larger else 4)}


def utterances(rows, is_larger):
    steps = 15 if is_larger else 12
    return {"sounds": torch.randn(rows, 8, steps), "labels": ids(rows, 4), "lengths": steps - torch.arange(rows)}


def spectrograms(rows, _):
    return {"input_values": torch.randn(rows, 24, 16), "labels": classes(rows)}


def graph(rows, is_larger):
    return {"nodes": torch.randn(4 * rows, 6), "edges": torch.randint(4 * rows, (2, 31 if is_larger else 17))}


def vectors(rows, _):
    return {"inputs": torch.randn(rows, 6), "labels": classes(rows)}


def from_hub_class(name, settings, **changes):
    def make():
        kind = getattr(transformers, name)
        return kind(kind.config_class(**settings | changes))

    return make


def from_timm(name, **options):
    return lambda: plain.Classifier(timm.create_model(name, num_classes=5, **options))


def mlp():
    return nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, 5))


FIXED_PIXELS = images("pixel_values", (32, 32), (32, 32))
ANY_PIXELS = images("pixel_values", (64, 64), (96, 80))
FIXED_INPUTS = images("inputs", (32, 32), (32, 32))
ANY_INPUTS = images("inputs", (64, 64), (96, 80))
FIELDS = images("image", (16, 16), (24, 20), has_labels=False)
CONVOLUTIONS = {"conv_dim": [8, 8], "conv_kernel": [10, 3], "conv_stride": [5, 2], "num_conv_pos_embeddings": 8}
CONVOLUTIONS |= {"num_conv_pos_embedding_groups": 2, "num_labels": 5, "layerdrop": 0.0, "apply_spec_augment": False}

ARCHITECTURES = {
    "bert": (from_hub_class("BertForMaskedLM", TEXT), tokens),
    "roberta": (from_hub_class("RobertaForSequenceClassification", TEXT, num_labels=5), sentences),
    "distilbert": (from_hub_class("DistilBertForSequenceClassification", TEXT, hidden_dim=32, num_labels=5), sentences),
    "albert": (from_hub_class("AlbertForSequenceClassification", TEXT, embedding_size=8, num_labels=5), sentences),
    "deberta_v2": (from_hub_class("DebertaV2ForMaskedLM", TEXT, relative_attention=True), tokens),
    "modernbert": (
        from_hub_class("ModernBertForMaskedLM", TEXT, cls_token_id=1, sep_token_id=2, local_attention=4),
        tokens,
    ),
    "gpt2": (from_hub_class("GPT2LMHeadModel", TEXT), tokens),
    "gpt_neox": (from_hub_class("GPTNeoXForCausalLM", TEXT), tokens),
    "opt": (from_hub_class("OPTForCausalLM", TEXT, ffn_dim=32, word_embed_proj_dim=16), tokens),
    "llama": (from_hub_class("LlamaForCausalLM", DECODER, tie_word_embeddings=True), tokens),
    "mistral": (from_hub_class("MistralForCausalLM", DECODER, sliding_window=4), tokens),
    "qwen3": (from_hub_class("Qwen3ForCausalLM", DECODER), tokens),
    "gemma2": (from_hub_class("Gemma2ForCausalLM", DECODER, sliding_window=4), tokens),
    "mixtral": (from_hub_class("MixtralForCausalLM", DECODER, num_local_experts=4), tokens),
    "falcon": (from_hub_class("FalconForCausalLM", TEXT), tokens),
    "mamba": (from_hub_class("MambaForCausalLM", TEXT, state_size=4), lambda rows, _: tokens(rows, False)),
    "t5": (from_hub_class("T5ForConditionalGeneration", SEQ2SEQ, d_kv=8, d_ff=32, num_layers=1, num_heads=2), pairs),
    "bart": (from_hub_class("BartForConditionalGeneration", SEQ2SEQ), pairs),
    "vit": (from_hub_class("ViTForImageClassification", VISION), FIXED_PIXELS),
    "dinov2": (from_hub_class("Dinov2ForImageClassification", VISION), FIXED_PIXELS),
    "swin": (
        from_hub_class(
            "SwinForImageClassification",
            {"image_size": 32, "num_labels": 5},
            embed_dim=8,
            depths=[2, 1],
            num_heads=[2, 2],
            window_size=4,
        ),
        FIXED_PIXELS,
    ),
    "segformer": (
        from_hub_class(
            "SegformerForImageClassification",
            {"num_labels": 5},
            num_encoder_blocks=2,
            depths=[1, 1],
            sr_ratios=[2, 1],
            hidden_sizes=[8, 16],
            num_attention_heads=[1, 2],
        ),
        ANY_PIXELS,
    ),
    "whisper": (
        from_hub_class("WhisperForConditionalGeneration", SEQ2SEQ, num_mel_bins=8, max_source_positions=10),
        transcripts,
    ),
    "wav2vec2": (from_hub_class("Wav2Vec2ForSequenceClassification", SIZES | CONVOLUTIONS), speech),
    "audio_spectrogram_transformer": (
        from_hub_class("ASTForAudioClassification", SIZES, patch_size=8, max_length=24, num_mel_bins=16, num_labels=5),
        spectrograms,
    ),
    "resnet": (from_timm("test_resnet"), ANY_INPUTS),
    "efficientnet": (from_timm("test_efficientnet", drop_path_rate=0.2), ANY_INPUTS),
    "convnext": (from_timm("test_convnext", drop_path_rate=0.2), ANY_INPUTS),
    "nfnet": (from_timm("test_nfnet"), ANY_INPUTS),
    "mlp_mixer": (from_timm("mixer_s16_224", img_size=32, mlp_ratio=(0.05, 0.05)), FIXED_INPUTS),
    "mlp": (lambda: plain.Classifier(mlp()), vectors),
    "lstm": (lambda: plain.Classifier(plain.Recurrent(nn.LSTM, bidirectional=True)), sequences),
    "gru": (lambda: plain.Classifier(plain.Recurrent(nn.GRU)), sequences),
    "transformer": (lambda: plain.Classifier(plain.Translator()), sequences),
    "ctc": (plain.Transcriber, utterances),
    "variational_autoencoder": (lambda: plain.Classifier(plain.VariationalAutoencoder()), vectors),
    "critic": (lambda: plain.Classifier(plain.Critic()), images("inputs", (16, 16), (24, 20))),
    "u_net": (lambda: plain.Regressor(plain.UNet()), FIELDS),
    "graph_network": (lambda: plain.Regressor(plain.GraphNetwork()), graph),
    "fourier_operator": (lambda: plain.Regressor(plain.FourierOperator()), FIELDS),
}
