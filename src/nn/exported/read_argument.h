#pragma once

#include <map>
#include <string>

#include <nlohmann/json.hpp>

#include "nn/exported/graph.h"

namespace stoker::exported {

/// Maps the names within one graph to their values.
using ValueNames = std::map<std::string, ValueId>;

/// Returns the name of the tensor or number that a serialized argument refers to, or null if it is something else.
const nlohmann::json* name_in(const nlohmann::json& argument);

/// Reads a serialized argument as one of `type`. A single number stands for a list of `list_size` such numbers.
Argument read_argument(const nlohmann::json& argument, const ValueNames& names,
                       const c10::TypePtr& type = c10::AnyType::get(), size_t list_size = 1);

}  // namespace stoker::exported
