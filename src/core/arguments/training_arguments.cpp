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
  if (std::ranges::any_of(args.profile_steps, [](int64_t step) { return step < 1; })) {
    problems.push_back(fmt::format("profile_steps count from 1, but are {}", args.profile_steps));
  }
  if (args.bf16 && args.fp16) {
    problems.emplace_back("bf16 and fp16 are both set; choose one");
  }
  if (args.unfreeze_after_steps && args.unfreeze_after_epochs) {
    problems.emplace_back("unfreeze_after_steps and unfreeze_after_epochs are both set; choose one");
  }
  const std::string metric = args.metric_for_best_model.value_or("loss");
  const bool may_be_logged_by_host = metric != "loss" && !metric.starts_with("eval_");
  if (args.eval_strategy == IntervalStrategy::No && !may_be_logged_by_host) {
    if (args.load_best_model_at_end) {
      problems.emplace_back("load_best_model_at_end needs evaluations; set eval_strategy to steps or epoch");
    }
    if (args.lr_scheduler_type.name == "reduce_lr_on_plateau") {
      problems.emplace_back("reduce_lr_on_plateau needs evaluations; set eval_strategy to steps or epoch");
    }
  }
}

}  // namespace

const ArgumentField* find_argument(std::string_view name) {
  const auto field = std::ranges::find(argument_table(), own_argument_name(name), &ArgumentField::name);
  return field != argument_table().end() ? &*field : nullptr;
}

JsonObject hyperparameters_of(const TrainingArguments& args) {
  nlohmann::json values = nlohmann::json::object();
  for (const ArgumentField& field : argument_table()) {
    if (field.resume_rule != ResumeRule::MayChange) {
      values[field.name] = field.get(args);
    }
  }
  values.update(args.program_arguments.json());
  return JsonObject::from_json(std::move(values));
}

JsonObject settings_of(const TrainingArguments& args) {
  nlohmann::json values = args.to_json().json();
  values.erase("program_arguments");
  values.update(args.program_arguments.json());
  return JsonObject::from_json(std::move(values));
}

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
    const ArgumentField* field = find_argument(item.key());
    if (field == nullptr) {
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
