#pragma once

#include <string>
#include <vector>

#include "pretrained/model_files.h"

namespace stoker::models {

inline constexpr const char* kItemIdsFile = "item_ids.json";

/// Returns `{"item_ids": [...]}`. JSON holds only Unicode, so an id that is not UTF-8 is written as the list of its
/// bytes.
std::string item_ids_text(const std::vector<std::string>& ids);
std::vector<std::string> read_item_ids(const ModelFiles& files);

}  // namespace stoker::models
