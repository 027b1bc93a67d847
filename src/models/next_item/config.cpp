#include "models/next_item/config.h"

#include <algorithm>
#include <iterator>
#include <string_view>
#include <unordered_map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "io/charts/label.h"
#include "models/gpt2_config.h"
#include "models/next_item/side_features.h"
#include "pretrained/weight_limit.h"

namespace stoker::models {
namespace {

constexpr double kMostIds = 2e9;
constexpr size_t kLongestShownId = 60;

void check_item_ids_differ(const std::vector<std::string>& ids) {
  std::unordered_map<std::string_view, size_t> places(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (const auto [first, is_new] = places.emplace(ids[i], i); !is_new) {
      throw ArgumentError(fmt::format("item_ids has '{}' twice, at {} and {}; give each item its own",
                                      printable_label(ids[i], kLongestShownId), first->second, i));
    }
  }
}

Schema with_item_count(const Schema& schema, int64_t count) {
  if (schema.empty()) {
    if (count == 0) {
      throw ArgumentError(
          "the next-item model needs a schema, or else item_ids, to know its items, but both are empty");
    }
    return Schema({{.name = kItemIdTag, .is_list = true, .cardinality = count, .tags = {kItemIdTag}}});
  }
  std::vector<Feature> features = schema.features();
  Feature& items = *std::ranges::find(features, schema.item_id().name, &Feature::name);
  if (!items.is_list) {
    throw ArgumentError(fmt::format(
        "the next-item model needs a list of items in each row, but '{}' is one value; group the rows by session",
        items.name));
  }
  if (items.cardinality == 0) {
    items.cardinality = count;
  }
  if (count != 0 && count != items.cardinality) {
    throw ArgumentError(fmt::format("there are {} item_ids, but the schema gives '{}' a cardinality of {}", count,
                                    items.name, items.cardinality));
  }
  return Schema(std::move(features));
}

void check_cardinality(const Feature& feature) {
  if (feature.kind != FeatureKind::Categorical) {
    return;
  }
  if (feature.cardinality == 0 || static_cast<double>(feature.cardinality) > kMostIds) {
    throw ArgumentError(fmt::format(
        "the next-item model embeds '{}', and so needs its cardinality, from 1 to {:.0f}, but that is {}; number its "
        "values from 0 and give their count in the schema, or leave the column out",
        feature.name, kMostIds, feature.cardinality == 0 ? "unknown" : std::to_string(feature.cardinality)));
  }
}

std::vector<std::string> side_feature_names(const NextItemConfig& config) {
  return Schema(side_features_of(config.schema)).names();
}

}  // namespace

NextItemConfig completed(NextItemConfig config) {
  const Range size = Range::between(1, 1e6);
  size.check("the next-item model's width (d_model)", config.d_model);
  size.check("the next-item model's heads (n_head)", config.n_head);
  size.check("the next-item model's d_inner", config.d_inner.value_or(1));
  size.check("the next-item model's context (n_positions)", config.n_positions);
  Range::between(1, 1e4).check("the next-item model's layers (n_layer)", config.n_layer);
  Range::below_one().check("the next-item model's dropout", config.dropout);
  Range::below_one().check("the next-item model's attention_dropout", config.attention_dropout);
  Range::at_least(0).check("the next-item model's initializer_range", config.initializer_range);
  Range::between(0, 1).check("the next-item model's label_smoothing", config.label_smoothing);
  Range::at_least(1).check("the next-item model's num_negatives", config.num_negatives.value_or(1));
  checked_top_k(config.top_k);
  if (config.d_model % config.n_head != 0) {
    throw ArgumentError(
        fmt::format("the next-item model's width (d_model, {}) must be a multiple of its heads (n_head, {})",
                    config.d_model, config.n_head));
  }
  if (config.num_negatives && config.label_smoothing > 0) {
    throw ArgumentError("label_smoothing needs the scores of all items, which num_negatives avoids; drop one of them");
  }
  check_item_ids_differ(config.item_ids);
  config.schema = with_item_count(config.schema, std::ssize(config.item_ids));
  check_cardinality(config.schema.item_id());
  std::ranges::for_each(side_features_of(config.schema), check_cardinality);
  check_weights_fit("the next-item model", config.num_parameters());
  return config;
}

double NextItemConfig::num_parameters() const {
  const Schema whole = with_item_count(schema, std::ssize(item_ids));
  // The two norms outside the blocks have two vectors each.
  const double vectors = static_cast<double>(whole.item_id().cardinality) + SideFeatures::count_vectors(whole) + 4;
  const double distance_bias = static_cast<double>(n_head) * static_cast<double>(n_positions);
  return (vectors * static_cast<double>(d_model)) + distance_bias +
         count_block_parameters({.n_embd = d_model, .n_layer = n_layer, .n_inner = d_inner});
}

int64_t checked_top_k(int64_t top_k) {
  return Range::between(1, kMostIds).check("the next-item model's top_k", top_k);
}

std::vector<Feature> side_features_of(const Schema& schema) {
  std::vector<Feature> features;
  // A second column with the item tag is derived from the list, such as its last item, and would give the label away.
  std::ranges::copy_if(schema, std::back_inserter(features), [](const Feature& feature) {
    return feature.kind != FeatureKind::Other && !feature.has_tag(kItemIdTag) && !feature.has_tag("target") &&
           feature.name != "labels" && feature.name != "shift_labels" && feature.name != "seen_items";
  });
  return features;
}

JsonObject next_item_config_json(const NextItemConfig& config) {
  return JsonObject::from_json({{"architectures", nlohmann::json::array({"NextItem"})},
                                {"model_type", kNextItemType},
                                {"schema", config.schema.to_json().json()},
                                {"d_model", config.d_model},
                                {"n_layer", config.n_layer},
                                {"n_head", config.n_head},
                                {"d_inner", value_or_null(config.d_inner)},
                                {"n_positions", config.n_positions},
                                {"dropout", config.dropout},
                                {"attention_dropout", config.attention_dropout},
                                {"initializer_range", config.initializer_range},
                                {"label_smoothing", config.label_smoothing},
                                {"num_negatives", value_or_null(config.num_negatives)},
                                {"top_k", config.top_k},
                                {"exclude_seen", config.exclude_seen}});
}

NextItemConfig read_next_item_config(ConfigReader& reader) {
  NextItemConfig config;
  JsonObject schema;
  reader.read("schema", schema);
  config.schema = Schema::from_json(schema);
  reader.read("d_model", config.d_model);
  reader.read("n_layer", config.n_layer);
  reader.read("n_head", config.n_head);
  reader.read("d_inner", config.d_inner);
  reader.read("n_positions", config.n_positions);
  reader.read("dropout", config.dropout);
  reader.read("attention_dropout", config.attention_dropout);
  reader.read("initializer_range", config.initializer_range);
  reader.read("label_smoothing", config.label_smoothing);
  reader.read("num_negatives", config.num_negatives);
  reader.read("top_k", config.top_k);
  reader.read("exclude_seen", config.exclude_seen);
  return config;
}

void require_same_meaning(const NextItemConfig& saved, const NextItemConfig& present) {
  const auto fail = [](const std::string& difference) {
    throw ModelError(fmt::format(
        "{}; use the data and the sizes that it was trained with, or build the model from it with from_pretrained",
        difference));
  };
  if (saved.item_ids.size() != present.item_ids.size()) {
    fail(fmt::format("it has {} item ids, but this model has {}", saved.item_ids.size(), present.item_ids.size()));
  }
  if (const auto [was, is] = std::ranges::mismatch(saved.item_ids, present.item_ids); was != saved.item_ids.end()) {
    fail(fmt::format("it has other item ids: item {} was '{}', and is now '{}'", was - saved.item_ids.begin(),
                     printable_label(*was, kLongestShownId), printable_label(*is, kLongestShownId)));
  }
  if (side_feature_names(saved) != side_feature_names(present)) {
    fail(fmt::format("its side features were {}, and are now {}", side_feature_names(saved),
                     side_feature_names(present)));
  }
  if (saved.n_head != present.n_head) {
    fail(fmt::format("its heads (n_head) were {}, and are now {}", saved.n_head, present.n_head));
  }
}

}  // namespace stoker::models
