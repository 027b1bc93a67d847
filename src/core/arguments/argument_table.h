#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/core/training_arguments.h>

#include "core/messages/range.h"

namespace stoker {

/// Says whether an argument must keep its value for a resumed run to end as an uninterrupted one would.
enum class ResumeRule : uint8_t {
  MayChange,
  MustMatch,
  /// It has no effect on the CPU.
  MustMatchOnAccelerator,
  /// It may change as long as the learning rates already used stay the same.
  ShapesSchedule,
  /// It matters where evaluations choose the final model or the learning rate.
  TimesEvaluations,
};

/// Describes one field of `TrainingArguments`. Its JSON key, flag, validation and help all come from here.
struct ArgumentField {
  std::string name;
  /// Names the kind of value for the help, such as "number" or "no|steps|epoch".
  std::string type;
  std::string help;
  std::function<nlohmann::json(const TrainingArguments&)> get;
  std::function<void(TrainingArguments&, const nlohmann::json&)> set;
  std::function<void(const TrainingArguments&)> check;
  ResumeRule resume_rule = ResumeRule::MayChange;
  /// The manual shows this range, which `check` enforces for a number.
  Range range{};
  /// Names the topic that the help lists it under.
  std::string group{};
};

const std::vector<ArgumentField>& argument_table();
/// Returns null if there is no such argument.
const ArgumentField* find_argument(std::string_view name);
/// Returns the program's own arguments, and the training arguments that bear on a run's result, as trackers show them.
JsonObject hyperparameters_of(const TrainingArguments& args);
/// Returns the program's own arguments, and all training arguments.
JsonObject settings_of(const TrainingArguments& args);

}  // namespace stoker
