#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/optim/fused.h>
#include <stoker/optim/optimizer_registry.h>

// These are the registry's factories for the optimizers that have no function of their own. Each stands beside its
// rule.
namespace stoker {

using OptimizerFactory = std::shared_ptr<Optimizer>(OptionReader& read, const std::vector<ParameterGroup>& groups,
                                                    const OptimizerDefaults& defaults);

OptimizerFactory make_adafactor;
OptimizerFactory make_adamw_8bit;
OptimizerFactory make_lion;
OptimizerFactory make_muon;
OptimizerFactory make_schedule_free_adamw;

/// Reads "lr" and "weight_decay" into `defaults`.
OptimizerDefaults read_rates(OptionReader& read, OptimizerDefaults defaults);
/// Reads those two, "betas" and "eps".
AdamOptions read_adam(OptionReader& read, const OptimizerDefaults& defaults);

template <size_t Count>
std::array<double, Count> read_numbers(OptionReader& read, std::string_view name, std::array<double, Count> numbers) {
  const auto given = read.get<std::vector<double>>(name, {numbers.begin(), numbers.end()});
  if (given.size() != Count) {
    throw ArgumentError(fmt::format("the option '{}' of {} must be {} numbers, but is {}", name, read.owner(),
                                    Count == 2 ? "two" : "three", given));
  }
  std::ranges::copy(given, numbers.begin());
  return numbers;
}

}  // namespace stoker
