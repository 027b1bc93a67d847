#pragma once

#include <string_view>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"

namespace stoker::models {

/// Parses JSON and keeps the order of its keys, which a template prints. It throws an `ArgumentError`.
inline nlohmann::ordered_json parse_in_order(std::string_view text) {
  constexpr size_t kMaxValues = 50'000;  // Each key is compared with those before it.
  parse_json(text, {.max_values = kMaxValues});
  return nlohmann::ordered_json::parse(text);
}

/// An empty text stands for an empty object.
inline nlohmann::ordered_json parse_object_in_order(std::string_view text, std::string_view what) {
  nlohmann::ordered_json object = parse_in_order(text.empty() ? "{}" : text);
  if (!object.is_object()) {
    throw ArgumentError(
        fmt::format("{} must be a JSON object, but its JSON is of the type {}", what, object.type_name()));
  }
  return object;
}

}  // namespace stoker::models
