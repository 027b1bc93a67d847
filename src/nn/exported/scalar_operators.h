#pragma once

#include <cstddef>
#include <string_view>

namespace stoker::exported {

/// This is one of the Python functions that a graph applies to sizes. A double holds every size exactly, and cannot
/// overflow, so integers and truth values are computed as doubles too.
struct ScalarOperator {
  static constexpr size_t kMostOperands = 3;

  std::string_view name;
  size_t num_operands;
  double (*apply)(double a, double b, double c);
};

/// Takes a name such as "_operator.floordiv" or "torch.sym_max". Returns null if there is no such operator.
const ScalarOperator* find_scalar_operator(std::string_view name);

}  // namespace stoker::exported
