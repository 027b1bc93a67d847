#include "pretrained/config_reader.h"

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"

namespace stoker::models {

const nlohmann::json* ConfigReader::find(const std::string& name) {
  known_.insert(name);
  const auto entry = config_.find(name);
  return entry == config_.end() ? nullptr : &*entry;
}

std::optional<int64_t> ConfigReader::token_id(const std::string& name) {
  const nlohmann::json* entry = find(name);
  if (entry == nullptr || entry->is_null()) {
    return std::nullopt;
  }
  return read_json_as<int64_t>(entry->is_array() && entry->size() == 1 ? entry->front() : *entry, name);
}

std::vector<int64_t> ConfigReader::token_ids(const std::string& name) {
  const nlohmann::json* entry = find(name);
  if (entry == nullptr || entry->is_null()) {
    return {};
  }
  return read_json_as<std::vector<int64_t>>(entry->is_array() ? *entry : nlohmann::json::array({*entry}), name);
}

void ConfigReader::require(const std::string& name, const nlohmann::json& supported) {
  const nlohmann::json* entry = find(name);
  if (entry != nullptr && !entry->is_null() && *entry != supported) {
    throw ArgumentError(fmt::format("{} is {}, which is not supported{}", name, shorten(dump_json(*entry)),
                                    supported.empty() ? "" : fmt::format("; only {} is", dump_json(supported))));
  }
}

JsonObject ConfigReader::unread() const {
  nlohmann::json rest = config_;
  for (const std::string& name : known_) {
    rest.erase(name);
  }
  return JsonObject::from_json(std::move(rest));
}

}  // namespace stoker::models
