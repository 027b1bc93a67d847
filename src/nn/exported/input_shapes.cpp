#include "nn/exported/input_shapes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <regex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "io/exported/export_types.h"

namespace stoker::exported {
namespace {

using nlohmann::json;

constexpr int64_t kDynamic = -1;

/// Turns `L['batch']['x'].size()[1]` into `x.shape[1]`.
std::string readable_guard(const std::string& text) {
  const std::string named = std::regex_replace(text, std::regex(R"(L(?:\['([^']*)'\])+|torch\.sym_)"), "$1");
  return std::regex_replace(named, std::regex(R"(\.size\(\))"), ".shape");
}

/// Returns a text such as "[*, 3, 32, 32]".
std::string readable_shape(const std::vector<int64_t>& shape) {
  std::vector<std::string> sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(),
                         [](int64_t size) { return size == kDynamic ? "*" : std::to_string(size); });
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace

InputShapes::InputShapes(const json& program, const std::vector<Signature::Input>& inputs) {
  for (const Signature::Input& input : inputs) {
    const json& meta = program.at("graph_module").at("graph").at("tensor_values").at(input.placeholder);
    inputs_.push_back({.name = input.name, .dtype = read_dtype(meta.at("dtype"))});
    dimensions_.emplace_back();
    for (const json& size : meta.at("sizes")) {
      const bool is_fixed = size.contains("as_int");
      const std::string formula = is_fixed ? "" : size.at("as_expr").at("expr_str").get<std::string>();
      inputs_.back().shape.push_back(is_fixed ? read_integer(size.at("as_int")) : kDynamic);
      dimensions_.back().push_back({.formula = formula, .expression = SizeExpression::parse(formula)});
    }
  }
  for (const auto& item : program.at("range_constraints").items()) {
    const json& lowest = item.value().at("min_val");
    const json& highest = item.value().at("max_val");
    // Export assumes sizes of 2 or more, only to be able to tell them from 0 and 1.
    bounds_[item.key()] = {.lowest = lowest.is_null() || read_integer(lowest) <= 2 ? 0 : read_integer(lowest),
                           .highest = highest.is_null() ? std::numeric_limits<int64_t>::max() : read_integer(highest)};
  }
  for (const json& guard : program.value("guards_code", json::array())) {
    const std::optional<SizeExpression> expression = SizeExpression::parse(guard.get<std::string>());
    if (expression && !expression->only_rules_out_ambiguity()) {
      guards_.push_back({guard.get<std::string>(), *expression});
    }
  }
}

std::string InputShapes::check_dynamic(const Dimension& dimension, int64_t size, Sizes& symbols) const {
  if (!dimension.expression) {
    return "";
  }
  const SizeExpression& formula = *dimension.expression;
  if (const std::optional<double> expected = formula.evaluate(symbols)) {
    return *expected == static_cast<double>(size) ? ""
                                                  : fmt::format("{}, to agree with the batch's other sizes", *expected);
  }
  std::set<std::string> unknown = formula.variables();
  std::erase_if(unknown, [&](const std::string& name) { return symbols.contains(name); });
  if (unknown.size() != 1) {
    return "";
  }
  // A dimension that derives from another is a linear function of it.
  double& symbol = symbols[*unknown.begin()];
  const double offset = formula.evaluate(symbols).value_or(0);
  symbol = 1;
  const double step = formula.evaluate(symbols).value_or(0) - offset;
  symbol = (static_cast<double>(size) - offset) / step;
  if (formula.evaluate(symbols) != static_cast<double>(size)) {
    symbols.erase(*unknown.begin());
    return "";
  }
  if (symbol != std::floor(symbol)) {
    return fmt::format("a multiple of {}{}", step, offset == 0 ? "" : fmt::format(", plus {}", offset));
  }
  if (const auto found = bounds_.find(*unknown.begin()); found != bounds_.end()) {
    const auto lowest = static_cast<double>(found->second.lowest);
    const auto highest = static_cast<double>(found->second.highest);
    if (symbol < lowest || symbol > highest) {
      return fmt::format("at {} {}", symbol < lowest ? "least" : "most",
                         offset + (step * (symbol < lowest ? lowest : highest)));
    }
  }
  return "";
}

void InputShapes::check_input(size_t input, const at::Tensor& tensor, Sizes& symbols) const {
  const auto& [name, dtype, shape] = inputs_[input];
  if (tensor.dim() != std::ssize(shape)) {
    throw ModelError(fmt::format("'{}' is {}, but the model was exported for the shape {}", name, describe(tensor),
                                 readable_shape(shape)));
  }
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t size = tensor.sizes()[dim];
    if (shape[dim] != kDynamic && shape[dim] != size) {
      throw ModelError(
          fmt::format("'{0}' is {1}, but the model was exported for the shape {2}. Rearrange the data, or if forward "
                      "lets dimension {3} vary, export it dynamically: use stoker_export.export, or give "
                      "torch.export.export dynamic_shapes={{\"{0}\": {{{3}: torch.export.Dim.DYNAMIC}}}}, "
                      "with an example in which that size is 2 or more",
                      name, describe(tensor), readable_shape(shape), dim));
    }
    if (const std::string wanted = check_dynamic(dimensions_[input][dim], size, symbols); !wanted.empty()) {
      throw ModelError(fmt::format("'{}' is {}, but the exported model needs its dimension {} to be {}", name,
                                   describe(tensor), dim, wanted));
    }
  }
}

void InputShapes::check_guards(const std::vector<at::Tensor>& tensors) const {
  Sizes sizes;
  Sizes as_assumed;  // A guard may fail only because export takes every dynamic size to be 2 or more.
  TensorDict given;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    for (size_t dim = 0; tensors[input].defined() && dim < inputs_[input].shape.size(); ++dim) {
      const std::string variable = size_variable(inputs_[input].name, dim);
      sizes[variable] = static_cast<double>(tensors[input].sizes()[dim]);
      as_assumed[variable] = std::max(sizes[variable], inputs_[input].shape[dim] == kDynamic ? 2.0 : 0.0);
      given.set(inputs_[input].name, tensors[input]);
    }
  }
  for (const Guard& guard : guards_) {
    if (guard.expression.evaluate(sizes) == 0.0 && guard.expression.evaluate(as_assumed) == 0.0) {
      constexpr size_t kLongest = 400;
      throw ModelError(fmt::format(
          "the exported graph holds only where {}, which is not so for {}. Pad the inputs, or export the model with an "
          "example of such sizes",
          readable_guard(guard.text.substr(0, kLongest)), describe(given)));
    }
  }
}

void InputShapes::check(const std::vector<at::Tensor>& tensors) {
  std::vector<int64_t> shapes;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.defined()) {
      shapes.insert(shapes.end(), tensor.sizes().begin(), tensor.sizes().end());
    }
    shapes.push_back(tensor.defined() ? -1 : -2);
  }
  if (shapes == last_passed_) {
    return;
  }
  Sizes symbols;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    if (tensors[input].defined()) {
      check_input(input, tensors[input], symbols);
    }
  }
  check_guards(tensors);
  last_passed_ = std::move(shapes);
}

}  // namespace stoker::exported
