#include <ATen/ATen.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/encoders.h>
#include <stoker/optim/loss.h>

#include "core/messages/range.h"
#include "core/tensors/prefixed_tensors.h"
#include "models/bert/loader.h"
#include "runtime/device/widened.h"

namespace stoker::models {
namespace {

/// sentence-transformers lists the steps after the encoder in modules.json, and keeps each one's settings in a folder.
std::string saved_pooling_mode(const ModelFiles& files) {
  const nlohmann::json settings = files.read_object("1_Pooling/config.json").value_or(nlohmann::json::object());
  std::string mode;
  for (const auto& entry : settings.items()) {
    if (entry.key().starts_with("pooling_mode_") && entry.value() == true) {
      mode += (mode.empty() ? "" : " and ") + entry.key().substr(std::string_view("pooling_mode_").size());
    }
  }
  if (mode == "cls_token" || mode == "mean_tokens") {
    return mode.substr(0, mode.find('_'));
  }
  return mode.empty() ? as_plain_text(settings.value("pooling_mode", nlohmann::json("mean"))) : mode;
}

}  // namespace

BertForEmbeddingImpl::BertForEmbeddingImpl(const BertConfig& config, Pooling pooling, double temperature)
    : EncoderModel(config, Head::None),
      pooling_(pooling),
      temperature_(Range::above(0).check("contrastive_temperature", temperature)) {}

at::Tensor BertForEmbeddingImpl::embed(const Batch& batch) {
  // The sum has the direction of the mean, since the padding is zero.
  const at::Tensor pooled =
      pooling_ == Pooling::Mean ? widened(hidden_states(batch)).sum(1) : widened(first_states(batch));
  return pooled / pooled.norm(2, {1}, /*keepdim=*/true).clamp_min(1e-12);
}

ModelOutput BertForEmbeddingImpl::forward(const Batch& batch) {
  const at::Tensor anchors = embed(batch);
  if (!batch.contains("positive_input_ids")) {
    return {.predictions = anchors};
  }
  std::vector<at::Tensor> candidates;
  for (const std::string prefix : {"positive_", "negative_"}) {
    if (!batch.contains(prefix + "input_ids")) {
      continue;
    }
    if (!batch.contains(prefix + "attention_mask")) {
      throw DataError(
          fmt::format("the batch has {0}input_ids, but no {0}attention_mask to tell their padding", prefix));
    }
    candidates.push_back(embed(those_under(prefix, batch)));
  }
  const LossValue value = contrastive_loss(anchors, at::cat(candidates), temperature_);
  return {.loss = value.loss, .num_items = value.num_items, .predictions = anchors};
}

JsonObject BertForEmbeddingImpl::config_json() const {
  JsonObject entries = EncoderModel::config_json();
  entries.update(
      {{"pooling_mode", pooling_ == Pooling::Mean ? "mean" : "cls"}, {"contrastive_temperature", temperature_}});
  return entries;
}

BertForEmbedding BertForEmbedding::from_pretrained(const std::string& folder_or_name,
                                                   const PretrainedOptions& options) {
  BertLoader loader(folder_or_name, options);
  BertForEmbedding model(nullptr);
  loader.build([&](ConfigReader& reader) {
    if (loader.files().has("2_Dense/config.json")) {
      throw ArgumentError("it has a dense layer after its pooling, which is not supported");
    }
    const nlohmann::json* own = reader.find("pooling_mode");
    const nlohmann::json mode = own != nullptr ? *own : nlohmann::json(saved_pooling_mode(loader.files()));
    double temperature = 0.05;
    reader.read("contrastive_temperature", temperature);
    model = BertForEmbedding(loader.read_config(reader),
                             static_cast<Pooling>(read_choice(mode, "pooling_mode", {"mean", "cls"})), temperature);
  });
  loader.finish(*model);
  return model;
}

}  // namespace stoker::models
