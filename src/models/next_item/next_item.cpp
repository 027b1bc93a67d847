#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/models/next_item.h>

#include "models/next_item/config.h"
#include "models/next_item/item_ids.h"
#include "models/next_item/item_loss.h"
#include "models/next_item/network.h"
#include "models/pretrained_loader.h"
#include "nn/layers/layer.h"
#include "runtime/device/transfer.h"
#include "runtime/scopes.h"

namespace stoker::models {
namespace {

fused::TopK best_items(const at::Tensor& hidden, const at::Tensor& items, const ItemLists& lists, int64_t top_k,
                       bool exclude_seen) {
  const fused::TopK best =
      fused::linear_top_k(hidden, items, top_k, {.excluded = exclude_seen ? lists.seen() : at::Tensor()});
  const at::Tensor is_empty = lists.mask().slice(1, 0, 1).logical_not();
  return {.scores = best.scores.masked_fill(is_empty, -std::numeric_limits<double>::infinity()),
          .ids = best.ids.masked_fill(is_empty, -1)};
}

}  // namespace

NextItemImpl::NextItemImpl(NextItemConfig config)
    : config_(completed(std::move(config))),
      network_(register_module("transformer", std::make_shared<Network>(config_))) {}

ModelOutput NextItemImpl::forward(const Batch& batch) {
  const ListLabels labelling = is_training() || holds_out_last_ ? ListLabels::GivenOrLast : ListLabels::Given;
  check_uploaded_lists(batch, config_.schema, config_.n_positions, labelling, !is_training() && config_.exclude_seen);
  const ItemLists lists(batch, config_.schema.item_id(), config_.n_positions, labelling);
  const at::Tensor items = network_->item_vectors();
  if (is_training()) {
    const TokenLayout layout = lists.layout();
    return detail::to_output(
        next_item_loss(network_->at_every_place(lists, layout), items, layout.pack(lists.targets()), config_));
  }
  const at::Tensor hidden = network_->at_last_place(lists);
  ModelOutput output;
  if (lists.targets().defined()) {
    const at::Tensor labels = lists.at_last_place(lists.targets());
    output = detail::to_output(fused::linear_cross_entropy(hidden, items, labels));
    output.labels = labels;
  }
  fused::TopK best = best_items(hidden, items, lists, config_.top_k, config_.exclude_seen);
  output.predictions = std::move(best.scores);
  output.prediction_ids = std::move(best.ids);
  return output;
}

fused::TopK NextItemImpl::recommend(const Batch& batch, const RecommendOptions& options) {
  const int64_t top_k = checked_top_k(options.top_k.value_or(config_.top_k));
  const std::shared_ptr<Model> self = detail::model_view(*this);
  // Modes that are right already are not written to, so that threads can share a loaded model.
  const ScopeExit mode =
      std::ranges::count(self->modes(), true) > 0 ? evaluation_mode_scope(*self) : ScopeExit(nullptr);
  const c10::NoGradGuard no_grad;
  const at::Tensor items = network_->item_vectors();
  const Batch placed = upload(batch, items.device(), /*through_pinned_memory=*/false);
  const bool exclude_seen = options.exclude_seen.value_or(config_.exclude_seen);
  check_uploaded_lists(placed, config_.schema, config_.n_positions, ListLabels::None, exclude_seen);
  const ItemLists lists(placed, config_.schema.item_id(), config_.n_positions, ListLabels::None);
  return best_items(network_->at_last_place(lists), items, lists, top_k, exclude_seen);
}

void NextItemImpl::set_top_k(int64_t top_k) {
  config_.top_k = checked_top_k(top_k);
}

int64_t NextItemImpl::num_items() const {
  return config_.schema.item_id().cardinality;
}

JsonObject NextItemImpl::config_json() const {
  return next_item_config_json(config_);
}

std::map<std::string, std::string> NextItemImpl::other_files() const {
  return {{kItemIdsFile, item_ids_text(config_.item_ids)}};
}

void NextItemImpl::check_description(const std::filesystem::path& checkpoint) const {
  const ModelFiles files(checkpoint.string(), nullptr);
  const std::optional<nlohmann::json> description = files.read_object("config.json");
  if (!description) {
    throw ModelError("it has no config.json, so it is not a next-item model's");
  }
  ConfigReader reader(*description);
  NextItemConfig saved = read_next_item_config(reader);
  saved.item_ids = read_item_ids(files);
  require_same_meaning(saved, config_);
}

NextItem NextItem::from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options) {
  if (!options.labels.empty()) {
    throw ArgumentError("labels were given for the next-item model, whose items are fixed by its saved item ids");
  }
  PretrainedLoader loader(folder_or_name, {kNextItemType}, options);
  std::vector<std::string> item_ids = read_item_ids(ModelFiles(folder_or_name, options.source));
  NextItem model(nullptr);
  loader.build([&](ConfigReader& reader) {
    NextItemConfig config = read_next_item_config(reader);
    config.item_ids = std::move(item_ids);
    model = NextItem(std::move(config));
  });
  loader.fill(*model, loader.read_weights(*model, "transformer"), model->config().initializer_range);
  return model;
}

}  // namespace stoker::models
