#include "eval/loss_meter.h"

#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json_values.h"

namespace stoker {
namespace {

std::string log_name(const std::string& term) {
  return term.empty() ? "loss" : "loss_" + term;
}

double read_mean(const at::Tensor& loss, const std::string& term) {
  if (!loss.defined() || loss.numel() != 1) {
    throw ModelError(fmt::format("{} must be one number, but is {}; take its mean", log_name(term), describe(loss)));
  }
  return loss.item<double>();
}

}  // namespace

void LossMeter::add(const ModelOutput& output, int64_t rows) {
  const auto add_term = [&](const LossTerm& term, bool is_part_of_total) {
    const double mean = read_mean(term.loss, term.name);
    if (const double count = term.num_items.value_or(rows); count > 0) {  // A mean over nothing is often NaN.
      add({.name = term.name,
           .is_part_of_total = is_part_of_total,
           .loss = mean * count,
           .weighted_loss = term.weight != 0 ? term.weight * mean * count : 0,
           .count = count});
    }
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
}

void LossMeter::add(const LossMeter& other) {
  for (const Sum& sum : other.sums_) {
    add(sum);
  }
}

void LossMeter::add(const Sum& sum) {
  const auto own = std::ranges::find(sums_, sum.name, &Sum::name);
  if (own == sums_.end()) {
    sums_.push_back(sum);
    return;
  }
  own->loss += sum.loss;
  own->weighted_loss += sum.weighted_loss;
  own->count += sum.count;
}

double LossMeter::num_items() const {
  double count = 0;
  for (const Sum& sum : sums_) {
    count += sum.is_part_of_total ? sum.count : 0;
  }
  return count;
}

std::optional<double> LossMeter::mean() const {
  std::optional<double> total;
  for (const Sum& sum : sums_) {
    if (sum.is_part_of_total) {
      total = total.value_or(0) + (sum.weighted_loss / sum.count);
    }
  }
  return total;
}

void LossMeter::report(Metrics& metrics) const {
  for (const Sum& sum : sums_) {
    metrics[log_name(sum.name)] = sum.loss / sum.count;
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
                    {"loss", number_to_json(sum.loss)},
                    {"weighted_loss", number_to_json(sum.weighted_loss)},
                    {"count", sum.count}});
  }
  return sums;
}

LossMeter LossMeter::from_json(const nlohmann::json& sums) {
  LossMeter meter;
  for (const nlohmann::json& sum : sums) {
    meter.add({.name = read_member<std::string>(sum, "name"),
               .is_part_of_total = read_member<bool>(sum, "is_part_of_total"),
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
    if (term.weight != 0 && term.num_items.value_or(rows) > 0) {
      const at::Tensor weighted = term.weight == 1 ? term.loss : term.loss.mul(term.weight);
      total = total.defined() ? total.add(weighted) : weighted;
    }
  }
  return total;
}

void require_loss(const ModelOutput& output, const Batch& batch) {
  if (!output.has_loss()) {
    throw ModelError(
        fmt::format("the model returned no loss. It returned {}, and was given {}. Check that the batch has the labels "
                    "that the model looks for, or supply a loss with stoker::supervised or compute_loss",
                    describe(output), describe(batch)));
  }
}

}  // namespace stoker
