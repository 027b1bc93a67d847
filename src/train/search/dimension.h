#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <stoker/train/search.h>

namespace stoker {

/// Maps one entry of a search space to the interval from 0 to 1, on which the samplers work.
class Dimension {
 public:
  /// Throws if the range is empty, or does not suit the training argument of that name.
  Dimension(std::string name, const SearchSpace::mapped_type& values);

  const std::string& name() const { return name_; }
  bool is_categorical() const { return !choices_.empty(); }
  /// Returns the number of values, unless they are real numbers.
  std::optional<int64_t> size() const;
  nlohmann::json value_at(double position) const;
  /// Returns the value of that number, from 0 to below `size`.
  nlohmann::json nth_value(int64_t n) const;
  double position_of(const nlohmann::json& value) const;
  nlohmann::json to_json() const;

 private:
  /// Returns the ends on the scale that is sampled evenly. Each whole number has the stretch that rounds to it.
  std::pair<double, double> ends() const;

  std::string name_;
  std::vector<nlohmann::json> choices_;
  FloatRange range_;
  bool is_integer_ = false;
};

using Dimensions = std::vector<Dimension>;

}  // namespace stoker
