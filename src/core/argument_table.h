#pragma once

#include <functional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/core/training_arguments.h>

namespace stoker {

/// One field of `TrainingArguments`. Its JSON key, flag, validation and help all come from here.
struct ArgumentField {
  std::string name;
  /// The kind of value, for help: "number", or "no|steps|epoch".
  std::string type;
  std::string help;
  std::function<nlohmann::json(const TrainingArguments&)> get;
  std::function<void(TrainingArguments&, const nlohmann::json&)> set;
  std::function<void(const TrainingArguments&)> check;
};

const std::vector<ArgumentField>& argument_table();

}  // namespace stoker
