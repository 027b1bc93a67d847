#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/models/next_item.h>

#include "pretrained/config_reader.h"

namespace stoker::models {

inline constexpr const char* kNextItemType = "next_item";

/// Validates the config, and fills in the item column and its cardinality where `item_ids` give those.
NextItemConfig completed(NextItemConfig config);
int64_t checked_top_k(int64_t top_k);

/// Returns the columns that the model reads beside the items, in the schema's order.
std::vector<Feature> side_features_of(const Schema& schema);

/// Both leave out the item ids, which have a file of their own.
JsonObject next_item_config_json(const NextItemConfig& config);
NextItemConfig read_next_item_config(ConfigReader& reader);

/// Throws a `ModelError` where weights that were trained under `saved` would mean something else under `present`.
void require_same_meaning(const NextItemConfig& saved, const NextItemConfig& present);

}  // namespace stoker::models
