#include "nn/exported/scalar_operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include <c10/core/Scalar.h>

namespace stoker::exported {
namespace {

double truth(bool holds) {
  return holds ? 1 : 0;
}

/// Throws for a number that is out of range.
int64_t bits(double number) {
  return c10::Scalar(number).toLong();
}

constexpr auto kScalarOperators = std::to_array<ScalarOperator>({
    {"add", 2, [](double a, double b, auto...) { return a + b; }},
    {"sub", 2, [](double a, double b, auto...) { return a - b; }},
    {"mul", 2, [](double a, double b, auto...) { return a * b; }},
    {"truediv", 2, [](double a, double b, auto...) { return a / b; }},
    {"floordiv", 2, [](double a, double b, auto...) { return std::floor(a / b); }},
    {"mod", 2, [](double a, double b, auto...) { return a - (b * std::floor(a / b)); }},
    {"pow", 2, [](double a, double b, auto...) { return std::pow(a, b); }},
    {"neg", 1, [](double a, auto...) { return -a; }},
    {"pos", 1, [](double a, auto...) { return a; }},
    {"abs", 1, [](double a, auto...) { return std::abs(a); }},
    {"lshift", 2, [](double a, double b, auto...) { return a * std::exp2(b); }},
    {"rshift", 2, [](double a, double b, auto...) { return std::floor(a / std::exp2(b)); }},
    {"eq", 2, [](double a, double b, auto...) { return truth(a == b); }},
    {"ne", 2, [](double a, double b, auto...) { return truth(a != b); }},
    {"lt", 2, [](double a, double b, auto...) { return truth(a < b); }},
    {"le", 2, [](double a, double b, auto...) { return truth(a <= b); }},
    {"gt", 2, [](double a, double b, auto...) { return truth(a > b); }},
    {"ge", 2, [](double a, double b, auto...) { return truth(a >= b); }},
    {"and_", 2, [](double a, double b, auto...) { return static_cast<double>(bits(a) & bits(b)); }},
    {"or_", 2, [](double a, double b, auto...) { return static_cast<double>(bits(a) | bits(b)); }},
    {"sym_not", 1, [](double a, auto...) { return truth(a == 0); }},
    {"sym_int", 1, [](double a, auto...) { return std::trunc(a); }},
    {"sym_float", 1, [](double a, auto...) { return a; }},
    {"sym_ite", 3, [](double a, double b, double c) { return a != 0 ? b : c; }},
    {"sym_max", 2, [](double a, double b, auto...) { return std::max(a, b); }},
    {"sym_min", 2, [](double a, double b, auto...) { return std::min(a, b); }},
    {"sym_sqrt", 1, [](double a, auto...) { return std::sqrt(a); }},
    {"trunc", 1, [](double a, auto...) { return std::trunc(a); }},
    {"floor", 1, [](double a, auto...) { return std::floor(a); }},
    {"ceil", 1, [](double a, auto...) { return std::ceil(a); }},
    {"round", 1, [](double a, auto...) { return std::nearbyint(a); }},
});

}  // namespace

const ScalarOperator* find_scalar_operator(std::string_view name) {
  for (const std::string_view module : {"_operator.", "math.", "builtins.", "torch._", "torch."}) {
    if (name.starts_with(module)) {
      name.remove_prefix(module.size());
      const auto found = std::ranges::find(kScalarOperators, name, &ScalarOperator::name);
      return found != kScalarOperators.end() ? &*found : nullptr;
    }
  }
  return nullptr;
}

}  // namespace stoker::exported
