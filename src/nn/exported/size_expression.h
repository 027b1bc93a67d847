#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "nn/exported/scalar_operators.h"

namespace stoker::exported {

using Sizes = std::map<std::string, double>;

/// Returns the variable that stands for one dimension of an input, such as "pixels.shape[2]".
std::string size_variable(const std::string& input, size_t dim);

/// Holds a formula over sizes. An archive has two kinds: a dimension in SymPy's notation, such as
/// `Mul(Integer(2), Symbol('s7'))`, and a guard in Python's, such as `L['x'].size()[1] % 4 == 0`.
class SizeExpression {
 public:
  /// Returns nothing if the text is about more than sizes, such as strides.
  static std::optional<SizeExpression> parse(std::string_view text);

  /// Returns nothing if `sizes` lacks a variable.
  std::optional<double> evaluate(const Sizes& sizes) const;
  std::set<std::string> variables() const;
  /// Returns whether the formula has the form `a != b`, where `b` is not a number above 1. Tracing leaves many of
  /// those, to rule out sizes for which broadcasting or strides are ambiguous. The graph is right for those sizes too.
  bool only_rules_out_ambiguity() const;

 private:
  class Parser;

  /// A term is an operator, or else a variable, or else a number.
  struct Term {
    const ScalarOperator* op = nullptr;
    std::string variable{};
    double number = 0;
  };

  /// Each operator follows its operands.
  std::vector<Term> terms_;
};

}  // namespace stoker::exported
