#include "common/search_file.h"

#include <algorithm>

#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <stoker/optim/optimizer_registry.h>

#include "core/arguments/ported_arguments.h"
#include "core/json/json_values.h"
#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "io/files/json_file.h"

namespace app {
namespace {

using nlohmann::json;
using stoker::ArgumentError;
using stoker::JsonObject;

/// Anything but a number or a switch is given to the flag as text, as on the command line.
JsonObject::Value choice_from(const json& value) {
  if (value.is_boolean()) {
    return value.get<bool>();
  }
  if (value.is_number()) {
    return value.is_number_integer() ? JsonObject::Value(value.get<int64_t>()) : JsonObject::Value(value.get<double>());
  }
  return stoker::as_plain_text(value);
}

/// A typing mistake should not cost a trial, and then a study that refuses its correction.
void check_choice(const std::string& name, const json& value, const std::string& type) {
  if (type == "integer" && !value.is_string() && !value.is_null()) {
    stoker::read_json_as<int64_t>(value, name);
  } else if (name == "optim") {
    stoker::TrainingArguments args;
    args.update(JsonObject::from_json({{name, value}}));
    stoker::get_optimizer(args.optim, {{.parameters = {at::zeros({2, 2}).requires_grad_()}}});
  }
}

stoker::SearchSpace::mapped_type read_values(const std::string& name, const json& values, const std::string& type) {
  if (values.is_array()) {
    std::ranges::for_each(values, [&](const json& value) { check_choice(name, value, type); });
    stoker::Choices choices;
    std::ranges::transform(values, std::back_inserter(choices), choice_from);
    return choices;
  }
  if (!values.is_object() || (type != "integer" && type != "number")) {
    throw ArgumentError(
        fmt::format(R"('{}' needs a list of values{}, but has {})", name,
                    values.is_object() ? ", since it is no number" : R"(, or {"low": ..., "high": ...})",
                    stoker::shorten(stoker::dump_json(values))));
  }
  stoker::OptionReader read(JsonObject::from_json(values), fmt::format("the range of '{}'", name));
  stoker::SearchSpace::mapped_type range;
  if (const bool log = read.get("log", false); type == "integer") {
    range = stoker::IntRange{read.require<int64_t>("low"), read.require<int64_t>("high"), log};
  } else {
    range = stoker::FloatRange{read.require<double>("low"), read.require<double>("high"), log};
  }
  read.reject_unknown();
  return range;
}

std::optional<stoker::SuccessiveHalving> read_pruning(const json& value) {
  stoker::SuccessiveHalving pruning;
  if (!value.is_object()) {
    return stoker::read_json_as<bool>(value, "pruning") ? std::optional(pruning) : std::nullopt;
  }
  stoker::OptionReader read(JsonObject::from_json(value), "pruning");
  pruning = {read.get("min_evaluations", pruning.min_evaluations),
             read.get("reduction_factor", pruning.reduction_factor)};
  read.reject_unknown();
  return pruning;
}

stoker::SearchSpace read_space(const json& entries, const stoker::FlagParser& parser) {
  stoker::SearchSpace space;
  const auto checked = stoker::read_json_as<JsonObject>(entries, "space");
  for (const auto& item : checked.json().items()) {
    const std::string name(stoker::own_argument_name(stoker::name_of_flag(item.key())));
    if (name == "search" || !space.emplace(name, read_values(name, item.value(), parser.type_of(name))).second) {
      throw ArgumentError(fmt::format("the space cannot have '{}'{}", name, name == "search" ? "" : " twice"));
    }
  }
  return space;
}

}  // namespace

stoker::SearchOptions read_search_file(const std::string& path, const stoker::FlagParser& parser) try {
  const JsonObject file = stoker::read_json_file(path);
  if (!file.contains("space")) {
    throw ArgumentError(R"(there is no "space"; write it as {"space": {"learning_rate": [1e-4, 1e-3]}})");
  }
  stoker::SearchOptions options;
  for (const auto& item : file.json().items()) {
    const std::string& key = item.key();
    const json& value = item.value();
    if (key == "space") {
      options.space = read_space(value, parser);
    } else if (key == "sampler") {
      options.sampler = static_cast<stoker::SearchSampler>(stoker::read_choice(value, key, {"tpe", "random", "grid"}));
    } else if (key == "pruning") {
      options.pruning = read_pruning(value);
    } else if (key == "n_trials" || key == "seed") {
      (key == "seed" ? options.seed : options.n_trials) = stoker::read_json_as<int64_t>(value, key);
    } else if (key == "metric") {
      options.metric = stoker::read_json_as<std::string>(value, key);
    } else if (key == "greater_is_better") {
      options.greater_is_better = stoker::read_json_as<bool>(value, key);
    } else {
      throw ArgumentError(stoker::unknown_name_message(
          "entry", key, {"space", "n_trials", "sampler", "pruning", "metric", "greater_is_better", "seed"}));
    }
  }
  return options;
} catch (const ArgumentError& error) {
  throw ArgumentError(fmt::format("in '{}': {}", path, error.what()));
}

}  // namespace app
