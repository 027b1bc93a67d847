#include "train/step/learning_rate_groups.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/range.h"
#include "core/messages/text.h"
#include "core/name_patterns.h"

namespace stoker {
namespace {

/// Returns the name up to its first number, as "encoder.layer.3.", or an empty text if it has none.
std::string numbered_block_of(const std::string& name) {
  std::string block;
  for (const std::string& part : split(name, ".")) {
    block += part + ".";
    if (part.find_first_not_of("0123456789") == std::string::npos) {
      return block;
    }
  }
  return "";
}

/// Returns how many layers follow each parameter's. A layer is a numbered block, or what lies between two of them. In
/// a model without such blocks, each module is a layer.
std::vector<int64_t> layers_above(const std::vector<std::string>& names) {
  std::vector<std::string> layers(names.size());
  std::ranges::transform(names, layers.begin(), numbered_block_of);
  if (std::ranges::all_of(layers, &std::string::empty)) {
    std::ranges::transform(names, layers.begin(),
                           [](const std::string& name) { return name.substr(0, name.rfind('.')); });
  }
  std::vector<int64_t> counts(names.size());
  for (size_t i = names.size(); i > 1; --i) {
    counts[i - 2] = counts[i - 1] + (layers[i - 2] != layers[i - 1] ? 1 : 0);
  }
  return counts;
}

std::map<std::string, double> read_rates_by_pattern(const JsonObject& given, const std::vector<std::string>& names) {
  std::map<std::string, double> rates;
  for (const auto& item : given.json().items()) {
    const std::string what = fmt::format("the learning rate of '{}'", shorten(item.key()));
    rates[item.key()] = Range::at_least(0).check(what, read_json_as<double>(item.value(), what));
    require_matches({item.key()}, names, "parameter for learning_rates");
  }
  return rates;
}

std::optional<double> rate_of_longest_match(const std::string& name, const std::map<std::string, double>& rates) {
  std::multimap<size_t, std::pair<std::string, double>, std::greater<>> matches;
  for (const auto& entry : rates) {
    if (name_matches(name, entry.first)) {
      matches.emplace(entry.first.size(), entry);
    }
  }
  if (matches.empty()) {
    return std::nullopt;
  }
  const auto& [pattern, rate] = matches.begin()->second;
  for (const auto& [length, other] : matches) {
    if (length == pattern.size() && other.second != rate) {
      throw ArgumentError(
          fmt::format("learning_rates has '{0}' and '{1}', which both match '{2}'; add a longer pattern "
                      "that settles it",
                      pattern, other.first, name));
    }
  }
  return rate;
}

struct NamedRate {
  std::string name;
  std::optional<double> own_rate;
  double decay = 1;
};

/// A tied parameter goes by its first name, unless only a later one has a rate of its own.
std::unordered_map<const at::TensorImpl*, NamedRate> rates_of_parameters(const Model& model,
                                                                         const TrainingArguments& args) {
  const TensorDict parameters = model.named_parameters();
  const std::map<std::string, double> by_pattern = read_rates_by_pattern(args.learning_rates, parameters.names());
  const std::vector<int64_t> above = layers_above(parameters.names());
  std::unordered_map<const at::TensorImpl*, NamedRate> rates;
  for (size_t i = 0; const auto& [name, parameter] : parameters) {
    const NamedRate found{name, rate_of_longest_match(name, by_pattern), std::pow(args.layerwise_lr_decay, above[i++])};
    NamedRate& rate = rates.try_emplace(parameter.unsafeGetTensorImpl(), found).first->second;
    rate.own_rate = rate.own_rate ? rate.own_rate : found.own_rate;
  }
  return rates;
}

}  // namespace

std::vector<ParameterGroup> with_learning_rates_by_name(const std::vector<ParameterGroup>& groups, const Model& model,
                                                        const TrainingArguments& args, const Logger& logger) {
  if (!has_learning_rates_by_name(args)) {
    return groups;
  }
  auto rates = rates_of_parameters(model, args);
  const double ordinary = args.optim.options.contains("lr") ? args.optim.options.get<double>("lr") : args.learning_rate;
  std::vector<ParameterGroup> result;
  std::map<double, std::vector<std::string>, std::greater<>> names_by_rate;
  for (const ParameterGroup& group : groups) {
    std::map<double, std::vector<at::Tensor>, std::greater<>> by_rate;
    for (const at::Tensor& parameter : group.parameters) {
      const NamedRate& named = rates[parameter.unsafeGetTensorImpl()];
      const double rate = named.own_rate.value_or(group.learning_rate.value_or(ordinary) * named.decay);
      by_rate[rate].push_back(parameter);
      names_by_rate[rate].push_back(named.name);
    }
    for (auto& [rate, parameters] : by_rate) {
      result.push_back(
          {.parameters = std::move(parameters), .learning_rate = rate, .weight_decay = group.weight_decay});
    }
  }
  std::ranges::stable_partition(result, [&](const ParameterGroup& group) { return group.learning_rate == ordinary; });
  if (result.empty() || result.front().learning_rate != ordinary) {
    result.insert(result.begin(), {.learning_rate = ordinary});
  }
  for (const auto& [rate, names] : names_by_rate) {
    logger.info(fmt::format("the learning rate is {:.3g} for {}{}", rate, names.front(),
                            names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : ""));
  }
  return result;
}

}  // namespace stoker
