#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/json/json_values.h"

namespace stoker::models {

/// Reads a config.json, and remembers what was asked of it. Every failure is an `ArgumentError` that names the entry.
class ConfigReader {
 public:
  explicit ConfigReader(nlohmann::json config) : config_(std::move(config)) {}

  /// Leaves `value` as it is where the entry is absent.
  template <class T>
  void read(const std::string& name, T& value) {
    if (const nlohmann::json* entry = find(name)) {
      read_json(*entry, name, value);
    }
  }

  /// A JSON null unsets `value`.
  template <class T>
  void read(const std::string& name, std::optional<T>& value) {
    if (const nlohmann::json* entry = find(name)) {
      value = entry->is_null() ? std::nullopt : std::optional(read_json_as<T>(*entry, name));
    }
  }

  /// Reads a number, or a list of one number. Returns nothing if the entry is absent or null.
  std::optional<int64_t> token_id(const std::string& name);
  /// Reads a number or a list of numbers. The result is empty if the entry is absent or null.
  std::vector<int64_t> token_ids(const std::string& name);
  /// Returns null if the entry is absent.
  const nlohmann::json* find(const std::string& name);
  /// Checks an option that changes the result and has only one supported value. It may also be absent or null.
  void require(const std::string& name, const nlohmann::json& supported);

  /// Returns the names asked for so far, whether or not they were there.
  std::vector<std::string> known_names() const { return {known_.begin(), known_.end()}; }
  /// Returns the entries that nobody asked for.
  JsonObject unread() const;

 private:
  nlohmann::json config_;
  std::set<std::string> known_;
};

template <class T>
nlohmann::json value_or_null(const std::optional<T>& value) {
  return value ? nlohmann::json(*value) : nlohmann::json();
}

}  // namespace stoker::models
