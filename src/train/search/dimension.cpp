#include "train/search/dimension.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"

namespace stoker {

Dimension::Dimension(std::string name, const SearchSpace::mapped_type& values) : name_(std::move(name)) {
  if (const auto* choices = std::get_if<Choices>(&values)) {
    for (const JsonObject::Value& choice : *choices) {
      choices_.push_back(JsonObject{{"choice", choice}}.json()["choice"]);
      if (std::ranges::count(choices_, choices_.back()) > 1) {
        throw ArgumentError(fmt::format("the search has {} twice for '{}'", dump_json(choices_.back()), name_));
      }
    }
    Range::between(1, 1e4).check(fmt::format("the number of choices for '{}'", name_), choices_.size());
  } else {
    const auto* integers = std::get_if<IntRange>(&values);
    is_integer_ = integers != nullptr;
    range_ = is_integer_
                 ? FloatRange{static_cast<double>(integers->low), static_cast<double>(integers->high), integers->log}
                 : std::get<FloatRange>(values);
    const Range lows = range_.log ? Range::above(0) : Range::at_least(-1e15);
    lows.check(fmt::format("the low end of '{}'{}", name_, range_.log ? ", on a log scale," : ""), range_.low);
    Range::between(range_.low, 1e15).check(fmt::format("the high end of '{}', given its low end,", name_), range_.high);
  }
  if (name_ == "output_dir" || name_ == "resume_from_checkpoint") {
    throw ArgumentError(fmt::format("'{}' cannot be searched, since the search sets it for each trial", name_));
  }
  if (const ArgumentField* field = find_argument(name_)) {
    if (field->type == "integer" && !size()) {
      throw ArgumentError(fmt::format("'{}' is a whole number, so search it with an IntRange or Choices", name_));
    }
    TrainingArguments scratch;
    for (const nlohmann::json& value : is_categorical() ? choices_ : std::vector(1, value_at(0))) {
      field->set(scratch, value);
    }
  }
}

std::optional<int64_t> Dimension::size() const {
  if (is_categorical()) {
    return std::ssize(choices_);
  }
  return is_integer_ ? std::optional(std::llround(range_.high - range_.low) + 1) : std::nullopt;
}

std::pair<double, double> Dimension::ends() const {
  const double margin = is_integer_ ? 0.5 : 0;
  const double low = range_.low - margin;
  const double high = range_.high + margin;
  return range_.log ? std::pair(std::log(low), std::log(high)) : std::pair(low, high);
}

nlohmann::json Dimension::value_at(double position) const {
  if (is_categorical()) {
    return choices_[std::min(static_cast<size_t>(position * static_cast<double>(choices_.size())),
                             choices_.size() - 1)];
  }
  const auto [low, high] = ends();
  const double scaled = std::lerp(low, high, position);
  const double value = std::clamp(range_.log ? std::exp(scaled) : scaled, range_.low, range_.high);
  return is_integer_ ? nlohmann::json(std::llround(value)) : nlohmann::json(value);
}

nlohmann::json Dimension::nth_value(int64_t n) const {
  return is_categorical() ? choices_.at(static_cast<size_t>(n)) : nlohmann::json(std::llround(range_.low) + n);
}

double Dimension::position_of(const nlohmann::json& value) const {
  if (is_categorical()) {
    return (static_cast<double>(std::ranges::find(choices_, value) - choices_.begin()) + 0.5) /
           static_cast<double>(choices_.size());
  }
  const auto [low, high] = ends();
  const double number = std::clamp(read_json_as<double>(value, name_), range_.low, range_.high);
  return high > low ? ((range_.log ? std::log(number) : number) - low) / (high - low) : 0.5;
}

nlohmann::json Dimension::to_json() const {
  if (is_categorical()) {
    return choices_;
  }
  return {{"low", range_.low}, {"high", range_.high}, {"log", range_.log}, {"integer", is_integer_}};
}

}  // namespace stoker
