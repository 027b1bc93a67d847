#include <ATen/ATen.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/llama.h>

#include "core/messages/range.h"
#include "models/causal_decoder.h"
#include "models/causal_labels.h"
#include "models/llama/config.h"
#include "models/llama/network.h"
#include "models/pretrained_loader.h"
#include "models/resize_tokens.h"
#include "runtime/device/host_copies.h"
#include "runtime/device/transfer.h"

namespace stoker::models {
namespace {

constexpr std::string_view kLlamaName = "the model";

/// Returns the fields that decide the targets, from the host's copies if it has them all.
Batch target_fields(const Batch& batch) {
  Batch on_host;
  for (const char* name : {"labels", "shift_labels", "attention_mask", "position_ids"}) {
    if (batch.contains(name)) {
      const at::Tensor copy = host_copy_of(batch[name]);
      if (!copy.defined()) {
        return batch;
      }
      on_host.set(name, copy);
    }
  }
  return on_host;
}

/// Returns each position's next token, or an undefined tensor. Neither padding nor the end of a packed sequence has
/// one.
at::Tensor next_token_targets(const Batch& batch) {
  const Batch fields = target_fields(batch);
  at::Tensor targets = next_tokens(fields, counted_labels(fields));
  if (!targets.defined()) {
    return targets;
  }
  if (targets.sizes() != batch["input_ids"].sizes()) {
    throw DataError(fmt::format("{} needs labels in the shape of input_ids, but got {}", kLlamaName, describe(batch)));
  }
  if (const at::Tensor mask = fields.find("attention_mask"); mask.defined()) {
    targets = targets.masked_fill(mask.eq(0), kIgnoreIndex);
  }
  if (const at::Tensor positions = fields.find("position_ids");
      positions.defined() && !fields.contains("shift_labels")) {
    targets = targets.masked_fill(positions.roll(-1, 1).le(positions), kIgnoreIndex);
  }
  return targets;
}

}  // namespace

LlamaImpl::LlamaImpl(const LlamaConfig& config)
    : config_(validated(config)), network_(std::make_shared<LlamaNetwork>(*this, config_)) {}

ModelOutput LlamaImpl::forward(const Batch& batch) {
  const TokenRange range(kLlamaName, *this, config_.vocab_size);
  TokenInputs inputs = read_token_inputs(batch, kLlamaName, INT32_MAX);
  const bool may_be_packed = batch.contains("position_ids");
  range.check(counted_labels(batch), "labels");
  const at::Tensor targets = next_token_targets(batch);
  const auto on_device = [&](const at::Tensor& tensor) { return upload(tensor, inputs.ids.device(), at::kLong); };
  if (!targets.defined() || !skips_logits()) {
    const at::Tensor logits = network_->logits(network_->hidden_states(range, inputs, may_be_packed));
    if (!targets.defined()) {
      return {.predictions = logits};
    }
    const at::Tensor labels = on_device(targets);
    const LossValue value = cross_entropy(logits, labels);
    return {.loss = value.loss, .num_items = value.num_items, .predictions = logits, .labels = labels};
  }
  if (!targets.is_cpu()) {
    return stoker::detail::to_output(network_->loss(network_->hidden_states(range, inputs, may_be_packed), targets));
  }
  const at::Tensor counts = targets.ne(kIgnoreIndex);
  const at::Tensor places = counts.flatten().nonzero().flatten();
  // The loss does not depend on the tokens after a row's last target.
  if (inputs.ids.is_cpu() && places.numel() > 0 && !network_->is_observed()) {
    const at::Tensor is_needed = counts.flip(1).cumsum(1).flip(1).gt(0);
    inputs.attention_mask = inputs.attention_mask.defined() ? is_needed.logical_and(inputs.attention_mask) : is_needed;
  }
  const at::Tensor hidden = network_->hidden_states(range, inputs, may_be_packed).flatten(0, 1);
  return stoker::detail::to_output(
      places.numel() > 0 ? network_->loss(hidden.index_select(0, on_device(places)), on_device(targets.take(places)))
                         : network_->loss(hidden, on_device(targets.flatten())));
}

std::unique_ptr<Decoder> LlamaImpl::start_decoding(const Batch& batch) {
  const auto step = [network = network_, range = TokenRange(kLlamaName, *this, config_.vocab_size)](
                        const TokenInputs& inputs, std::vector<fused::KeyValueCache>& caches) {
    return network->logits(
        network->hidden_states(range, inputs, /*may_be_packed=*/false, &caches).select(1, -1).contiguous());
  };
  return causal_decoder(step, batch, INT32_MAX);
}

std::vector<std::vector<int64_t>> LlamaImpl::start_tokens(const Batch& batch) const {
  return read_prompts(batch);
}

GenerationOptions LlamaImpl::generation_defaults() const {
  GenerationOptions options = generation_defaults_;
  if (!options.eos_token_id && options.other_eos_token_ids.empty()) {
    set_end_tokens(options, config_.eos_token_id);
  }
  // A small model's config.json often keeps the end tokens of the full vocabulary.
  std::vector<int64_t> ends = end_tokens(options);
  if (std::erase_if(ends, [&](int64_t id) { return id >= config_.vocab_size; }) > 0) {
    set_end_tokens(options, ends);
  }
  options.pad_token_id = options.pad_token_id ? options.pad_token_id : config_.pad_token_id;
  options.pad_token_id = options.pad_token_id >= 0 ? options.pad_token_id : std::nullopt;
  return options;
}

std::map<std::string, std::string> LlamaImpl::other_files() const {
  const JsonObject entries = GenerationConfig{generation_defaults(), other_generation_config_}.to_json();
  return {{kGenerationConfigFile, dump_json(entries.json(), 2) + "\n"}};
}

std::optional<int64_t> LlamaImpl::context_length() const {
  return network_->rope().context_length();
}

void LlamaImpl::resize_token_embeddings(int64_t vocab_size) {
  std::vector<std::string> layers = {"model.embed_tokens"};
  if (!config_.tie_word_embeddings) {
    layers.emplace_back("lm_head");
  }
  resize_token_layers(*this, layers, Range::between(1, 1e8).check("vocab_size", vocab_size));
  config_.vocab_size = vocab_size;
}

Llama Llama::from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options) {
  if (!options.labels.empty()) {
    throw ArgumentError("labels were given for a model that has a language-model head and no labels");
  }
  PretrainedLoader loader(folder_or_name, llama_model_types(), options);
  Llama model(nullptr);
  loader.build_in_stored_dtype(
      [&](ConfigReader& reader) { model = Llama(read_llama_config(reader, loader.model_type())); });
  const GenerationConfig generation = loader.read_generation_config(/*continues_prompt=*/true);
  TensorDict weights = loader.read_weights(*model, "model");
  if (model->config().tie_word_embeddings) {
    loader.fold_tied_head(weights, "model.embed_tokens.weight");
  }
  loader.fill(*model, weights, model->config().initializer_range);
  loader.warn_of_missing_rows(TokenRange(kLlamaName, *model, model->config().vocab_size));
  model->generation_defaults_ = generation.options;
  model->other_generation_config_ = generation.other;
  return model;
}

}  // namespace stoker::models
