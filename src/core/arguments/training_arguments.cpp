#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/core/training_arguments.h>

#include "core/arguments/argument_table.h"
#include "core/arguments/ported_arguments.h"
#include "core/json/json_values.h"
#include "core/messages/suggest.h"

namespace stoker {
namespace {

void add_conflicts(const TrainingArguments& args, std::vector<std::string>& problems) {
  if (args.max_steps == 0) {
    problems.emplace_back("max_steps is 0; give the number of updates, or -1 to go by num_train_epochs");
  }
  if (args.max_steps < 0 && args.num_train_epochs == 0) {
    problems.emplace_back("num_train_epochs is 0; raise it, or set max_steps");
  }
  if (args.bf16 && args.fp16) {
    problems.emplace_back("bf16 and fp16 are both set; choose one");
  }
  if (args.unfreeze_after_steps && args.unfreeze_after_epochs) {
    problems.emplace_back("unfreeze_after_steps and unfreeze_after_epochs are both set; choose one");
  }
  if (args.eval_strategy == IntervalStrategy::No) {
    if (args.load_best_model_at_end) {
      problems.emplace_back("load_best_model_at_end needs evaluations; set eval_strategy to steps or epoch");
    }
    if (args.lr_scheduler_type.name == "reduce_lr_on_plateau") {
      problems.emplace_back("reduce_lr_on_plateau needs evaluations; set eval_strategy to steps or epoch");
    }
  }
}

}  // namespace

void TrainingArguments::validate() const {
  std::vector<std::string> problems;
  for (const ArgumentField& field : argument_table()) {
    try {
      field.check(*this);
    } catch (const ArgumentError& error) {
      problems.emplace_back(error.what());
    }
  }
  add_conflicts(*this, problems);
  if (!problems.empty()) {
    throw ArgumentError(fmt::format("{}", fmt::join(problems, "\n")));
  }
}

void TrainingArguments::update(const JsonObject& values) {
  const std::vector<ArgumentField>& table = argument_table();
  TrainingArguments updated = *this;
  for (const auto& item : values.json().items()) {
    const auto field = std::ranges::find(table, own_argument_name(item.key()), &ArgumentField::name);
    if (field == table.end()) {
      refuse_hugging_face_argument(item.key());
      std::vector<std::string> names(table.size());
      std::ranges::transform(table, names.begin(), &ArgumentField::name);
      throw ArgumentError(unknown_name_message("training argument", item.key(), names));
    }
    field->set(updated, item.value());
  }
  *this = std::move(updated);
}

JsonObject TrainingArguments::to_json() const {
  nlohmann::json object;
  for (const ArgumentField& field : argument_table()) {
    object[field.name] = field.get(*this);
  }
  return JsonObject::from_json(std::move(object));
}

TrainingArguments TrainingArguments::from_json(const JsonObject& values) {
  TrainingArguments args;
  args.update(values);
  args.validate();
  return args;
}

}  // namespace stoker
