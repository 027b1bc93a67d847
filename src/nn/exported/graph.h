#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

#include "nn/exported/scalar_operators.h"

namespace torch::nn {
class Module;
}  // namespace torch::nn

// This is an exported graph in the form that the interpreter runs. `read_graph` makes it, and `Program` prepares it.
namespace stoker::exported {

/// A graph and the graphs within it share one numbering of their values.
using ValueId = size_t;

struct Argument {
  enum class Kind : uint8_t {
    Literal,
    Value,
    List,
    /// These three are literals that follow the model when it is moved or converted. A limit is a dtype's largest or
    /// lowest number, as attention masks use.
    Device,
    Dtype,
    Limit,
  };

  Kind kind = Kind::Literal;
  /// This is the operator's type for the argument, to which a number is converted.
  c10::TypeKind type = c10::TypeKind::AnyType;
  c10::IValue literal{};
  ValueId value = 0;
  std::vector<Argument> items{};
  c10::TypePtr item_type{};
};

/// Names one of an operator's results, or each tensor of a list that it returns. An unused result has no values.
struct Result {
  std::vector<ValueId> values{};
  bool is_list = false;
};

/// Describes one call of a Python module's `forward`.
struct ModuleCall {
  std::string path;
  std::string class_name;
  /// This is null for the call of the model itself.
  std::shared_ptr<const ModuleCall> caller;
};

struct Node;
using Nodes = std::vector<Node>;

struct Node {
  enum class Kind : uint8_t {
    Operator,
    /// Does arithmetic on sizes.
    Scalar,
    /// Gives each result the value of the argument in its position.
    Assign,
    /// Runs `body` or `other_body`, as its argument says.
    Condition,
    /// These two run `body` in the mode that their arguments give.
    GradMode,
    Autocast,
    /// Runs `body` in training mode, and otherwise `other_body`.
    TrainingOnly,
    /// Runs `body`, which gradient checkpointing may recompute.
    Block,
    /// Runs `body`, whose operators a kernel may compute as one. fusion.h has the patterns.
    Fused,
  };

  Kind kind = Kind::Operator;
  /// This is the name for messages, such as "aten.linear.default".
  std::string name{};
  std::optional<c10::OperatorHandle> op{};
  const ScalarOperator* scalar = nullptr;
  c10::TypeKind scalar_type = c10::TypeKind::IntType;
  std::vector<Argument> arguments{};
  std::vector<Result> results{};
  Nodes body{};
  Nodes other_body{};
  std::shared_ptr<const ModuleCall> call{};

  /// If there are any, these replace `arguments` in evaluation mode.
  std::vector<Argument> evaluation_arguments{};
  /// Its mode is the node's.
  std::shared_ptr<torch::nn::Module> module{};
  /// This is the layer that owns the node's weight, and that computes the node once it has adapters or is compressed.
  std::shared_ptr<torch::nn::Module> layer{};
  /// The operator wants its floating-point arguments in the dtype of the first.
  bool needs_one_dtype = false;
  /// No later node reads these values.
  std::vector<ValueId> last_uses{};
  /// A block reads these values from outside, changes these buffers, and makes these values for later nodes.
  std::vector<ValueId> block_inputs{};
  std::vector<ValueId> block_buffers{};
  std::vector<ValueId> block_outputs{};

  /// Returns whether the node calls this operator, such as "aten::linear", in any overload.
  bool calls(std::string_view operator_name) const { return op && op->operator_name().name == operator_name; }
  /// Returns the position of the operator's argument with this name.
  std::optional<size_t> position_of(std::string_view argument) const;
  /// Returns the value that the operator gets as this argument, if it has such an argument and that is no literal.
  std::optional<ValueId> value_of(std::string_view argument) const;
  /// Returns None unless the operator has such an argument, and that is a literal.
  c10::IValue literal_of(std::string_view argument) const;
  /// These two leave out the node's bodies.
  std::vector<ValueId> reads() const;
  std::vector<ValueId> defines() const;
  /// Returns a text such as "aten.linear.default in 'encoder.fc' (Linear)".
  std::string describe() const;
};

struct Graph {
  Nodes nodes{};
  size_t num_values = 0;
  /// An input or an output that is no tensor has no value.
  std::vector<std::optional<ValueId>> inputs{};
  std::vector<std::optional<ValueId>> outputs{};
};

Argument value_argument(ValueId value, c10::TypeKind type = c10::TypeKind::AnyType);
Node assignment(ValueId target, Argument source);
std::vector<ValueId> values_in(const Argument& argument);

/// Converts a number as PyTorch's bindings would for an argument of that type. Throws if the value cannot be one.
c10::IValue converted(c10::IValue value, c10::TypeKind type);

/// Visits the nodes in the order in which they run, each before those in its bodies.
template <class Range, class Visit>
void for_each_node(Range&& nodes, const Visit& visit) {
  for (auto& node : nodes) {
    visit(node);
    for_each_node(node.body, visit);
    for_each_node(node.other_body, visit);
  }
}

}  // namespace stoker::exported
