#include "eval/loss_meter.h"

#include <algorithm>
#include <array>

#include <ATen/ops/where.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"

namespace stoker {
namespace {

std::string log_name(const std::string& term) {
  return term.empty() ? "loss" : "loss_" + term;
}

DeviceScalar mean_of(const LossTerm& term) {
  if (!term.loss.defined() || term.loss.numel() != 1) {
    throw ModelError(
        fmt::format("{} must be one number, but is {}; take its mean", log_name(term.name), describe(term.loss)));
  }
  return DeviceScalar(term.loss);
}

DeviceScalar checked_scalar(const std::string& name, const at::Tensor& scalar) {
  constexpr auto kTaken = std::to_array<std::string_view>({"", "loss", "step", "epoch", "grad_norm", "learning_rate"});
  if (std::ranges::count(kTaken, name) > 0 || name.starts_with("loss_")) {
    throw ModelError(
        fmt::format("a scalar cannot be named '{}', since the log has that name for something else", name));
  }
  if (!scalar.defined() || scalar.numel() != 1) {
    throw ModelError(
        fmt::format("the scalar '{}' must be one number, but is {}; take its mean", name, describe(scalar)));
  }
  return DeviceScalar(scalar);
}

DeviceScalar count_of(const LossTerm& term, int64_t rows) {
  const at::Tensor& count = term.num_items.tensor();
  return count.defined() && !count.is_cpu() && count.numel() == 1 ? DeviceScalar(count) : term.num_items.value_or(rows);
}

}  // namespace

LossMeter LossMeter::of(const ModelOutput& output, int64_t rows) {
  LossMeter meter;
  DeviceScalar total;
  const auto add_term = [&](const LossTerm& term, bool is_part_of_total) {
    const DeviceScalar count = count_of(term, rows);
    const DeviceScalar mean = where_positive(count, mean_of(term), 0);  // A mean over nothing is often NaN.
    if (count.known() == 0) {
      return;
    }
    const DeviceScalar loss = mean * count;
    const DeviceScalar weighted_mean = term.weight != 0 ? term.weight * mean : 0;
    meter.add({.name = term.name,
               .is_part_of_total = is_part_of_total,
               .loss = loss,
               .weighted_loss = term.weight == 1 ? loss : weighted_mean * count,
               .count = count});
    total += is_part_of_total ? weighted_mean : 0;
  };
  if (output.loss.defined()) {
    add_term({.loss = output.loss, .num_items = output.num_items}, true);
  }
  for (const LossTerm& term : output.loss_terms) {
    if (term.name.empty() || std::ranges::count(output.loss_terms, term.name, &LossTerm::name) > 1) {
      throw ModelError(fmt::format("each loss term needs a name of its own, but one is named '{}'", term.name));
    }
    add_term(term, !output.loss.defined());
  }
  for (const auto& [name, scalar] : output.scalars) {
    const DeviceScalar count = count_of({.num_items = output.num_items}, rows);
    const DeviceScalar mean = where_positive(count, checked_scalar(name, scalar), 0);
    meter.add({.name = name, .is_part_of_total = false, .is_scalar = true, .loss = mean * count, .count = count});
  }
  if (!total.known()) {
    meter.total_on_device_ = total;
  }
  return meter;
}

void LossMeter::add(const LossMeter& other) {
  for (const Sum& sum : other.sums_) {
    add(sum);
  }
}

void LossMeter::add(const Sum& sum) {
  total_on_device_.reset();
  const auto own = std::ranges::find_if(
      sums_, [&](const Sum& each) { return each.name == sum.name && each.is_scalar == sum.is_scalar; });
  if (own == sums_.end()) {
    sums_.push_back(sum);
    return;
  }
  own->loss += sum.loss;
  own->weighted_loss += sum.weighted_loss;
  own->count += sum.count;
}

DeviceScalar LossMeter::num_items() const {
  DeviceScalar count;
  for (const Sum& sum : sums_) {
    count += sum.is_part_of_total ? sum.count : 0;
  }
  return count;
}

DeviceScalar LossMeter::total() const {
  if (total_on_device_) {
    return *total_on_device_;
  }
  DeviceScalar total;
  for (const Sum& sum : sums_) {
    total += sum.is_part_of_total ? safe_divide(sum.weighted_loss, sum.count) : 0;
  }
  return total;
}

std::optional<double> LossMeter::mean() const {
  return num_items().read() > 0 ? std::optional(total().read()) : std::nullopt;
}

std::vector<DeviceScalar*> LossMeter::numbers() {
  total_on_device_.reset();  // The caller may replace the sums.
  std::vector<DeviceScalar*> all;
  for (Sum& sum : sums_) {
    all.insert(all.end(), {&sum.loss, &sum.weighted_loss, &sum.count});
  }
  return all;
}

LossMeter LossMeter::emptied() const {
  LossMeter meter;
  for (const Sum& sum : sums_) {
    meter.sums_.push_back({.name = sum.name, .is_part_of_total = sum.is_part_of_total, .is_scalar = sum.is_scalar});
  }
  return meter;
}

void LossMeter::report(Metrics& metrics) const {
  for (const Sum& sum : sums_) {
    if (sum.count.read() > 0) {
      metrics[sum.is_scalar ? sum.name : log_name(sum.name)] = sum.loss.read() / sum.count.read();
    }
  }
  if (const std::optional<double> total = mean()) {
    metrics["loss"] = *total;
  }
}

nlohmann::json LossMeter::to_json() const {
  nlohmann::json sums = nlohmann::json::array();
  for (const Sum& sum : sums_) {
    sums.push_back({{"name", sum.name},
                    {"is_part_of_total", sum.is_part_of_total},
                    {"loss", number_to_json(sum.loss.read())},
                    {"weighted_loss", number_to_json(sum.weighted_loss.read())},
                    {"count", sum.count.read()}});
    if (sum.is_scalar) {
      sums.back()["is_scalar"] = true;
    }
  }
  return sums;
}

LossMeter LossMeter::from_json(const nlohmann::json& sums) {
  LossMeter meter;
  for (const nlohmann::json& sum : sums) {
    meter.add({.name = read_member<std::string>(sum, "name"),
               .is_part_of_total = read_member<bool>(sum, "is_part_of_total"),
               .is_scalar = sum.contains("is_scalar"),
               .loss = read_member<double>(sum, "loss"),
               .weighted_loss = read_member<double>(sum, "weighted_loss"),
               .count = read_member<double>(sum, "count")});
  }
  return meter;
}

at::Tensor total_loss(const ModelOutput& output, int64_t rows) {
  if (output.loss.defined()) {
    return output.loss;
  }
  at::Tensor total;
  for (const LossTerm& term : output.loss_terms) {
    const DeviceScalar count = count_of(term, rows);
    if (term.weight != 0 && count.known() != 0) {
      const at::Tensor counted = count.known() ? term.loss : at::where(count.pending().gt(0), term.loss, 0);
      const at::Tensor weighted = term.weight == 1 ? counted : counted.mul(term.weight);
      total = total.defined() ? total.add(weighted) : weighted;
    }
  }
  return total;
}

void require_loss(const ModelOutput& output, const Batch& batch) {
  if (!output.has_loss()) {
    throw ModelError(
        fmt::format("the model returned no loss. It returned {}, and was given {}. A loss is one number, so take the "
                    "mean of one that has more. Check that the batch has the labels under the name that the model "
                    "looks for, which is usually 'labels', or supply a loss with stoker::supervised or compute_loss",
                    describe(output), describe(batch)));
  }
}

}  // namespace stoker
