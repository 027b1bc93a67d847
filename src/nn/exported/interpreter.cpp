#include "nn/exported/interpreter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include <c10/core/GradMode.h>

#include <stoker/core/error.h>
#include <stoker/nn/linear.h>
#include <stoker/nn/recompute.h>
#include <stoker/runtime/autocast.h>

#include "core/messages/rethrow.h"
#include "kernels/recompute.h"
#include "kernels/substitution.h"
#include "nn/exported/fusion.h"

namespace stoker::exported {
namespace {

double limit_in(at::ScalarType dtype, double limit) {
  double largest = std::abs(limit);
  if (dtype == at::kHalf) {
    largest = std::min<double>(largest, std::numeric_limits<at::Half>::max());
  } else if (dtype == at::kBFloat16) {
    largest = std::min<double>(largest, std::numeric_limits<at::BFloat16>::max());
  }
  return std::copysign(largest, limit);
}

bool is_floating(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().is_floating_point();
}

/// Under autocast, Python's `torch.finfo(scores.dtype).min` would have been the limit of a narrower dtype.
void fit_limits_to_tensors(const std::vector<Argument>& arguments, std::vector<c10::IValue>& stack) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].kind == Argument::Kind::Limit && stack[i].isDouble()) {
      for (const c10::IValue& value : stack) {
        stack[i] = is_floating(value) ? limit_in(value.toTensor().scalar_type(), stack[i].toDouble()) : stack[i];
      }
    }
  }
}

bool is_true(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().is_nonzero() : value.toScalar().toBool();
}

void convert_to_first_dtype(std::vector<c10::IValue>& stack) {
  for (c10::IValue& value : stack) {
    if (is_floating(stack.front()) && is_floating(value)) {
      value = value.toTensor().to(stack.front().toTensor().scalar_type());
    }
  }
}

/// A layer that is as it was exported leaves its work to the graph's own operator.
bool is_adapted(torch::nn::Module& layer) {
  const auto* linear = layer.as<LinearImpl>();
  return !layer.children().empty() || (linear != nullptr && linear->svd_rank());
}

const std::vector<Argument>& arguments_in_mode(const Node& node) {
  return !node.evaluation_arguments.empty() && !node.module->is_training() ? node.evaluation_arguments : node.arguments;
}

/// The input is the first argument of `linear`, and the second of `addmm` and `embedding`.
at::Tensor call_layer(const Node& node, const std::vector<c10::IValue>& stack) {
  const at::Tensor& input = stack[node.calls("aten::linear") ? 0 : 1].toTensor();
  auto* linear = node.layer->as<LinearImpl>();
  return linear != nullptr ? linear->forward(input) : node.layer->as<EmbeddingImpl>()->forward(input);
}

}  // namespace

/// Runs a block first in the interpreter that met it, and for the backward pass in a new one.
class Interpreter::Recomputation {
 public:
  Recomputation(Interpreter& first, const Node& block)
      : first_(&first), block_(&block), program_(first.program_), placement_(first.placement_) {
    for (const ValueId value : block.block_inputs) {
      if (first.values_[value].isTensor()) {
        tensor_inputs_.push_back(value);
      } else {
        numbers_.emplace_back(value, first.values_[value]);
      }
    }
    for (const ValueId value : block.block_buffers) {
      buffers_.emplace_back(value, first.values_[value].toTensor().clone());
    }
  }

  std::vector<at::Tensor> inputs() const { return tensors_in(*first_, tensor_inputs_); }

  std::vector<at::Tensor> run(const std::vector<at::Tensor>& inputs) {
    if (first_ != nullptr) {
      return run_in(*std::exchange(first_, nullptr));
    }
    Interpreter again(program_, placement_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      again.set(tensor_inputs_[i], inputs[i]);
    }
    for (const auto& [value, number] : numbers_) {
      again.values_[value] = number;
    }
    for (const auto& [value, buffer] : buffers_) {  // The buffers themselves must change only once.
      again.set(value, buffer.clone());
    }
    return run_in(again);
  }

 private:
  /// A number becomes an undefined tensor.
  static std::vector<at::Tensor> tensors_in(const Interpreter& interpreter, const std::vector<ValueId>& values) {
    std::vector<at::Tensor> tensors;
    for (const ValueId value : values) {
      const c10::IValue& found = interpreter.values_[value];
      tensors.push_back(found.isTensor() ? found.toTensor() : at::Tensor());
    }
    return tensors;
  }

  std::vector<at::Tensor> run_in(Interpreter& interpreter) const {
    interpreter.run(block_->body);
    return tensors_in(interpreter, block_->block_outputs);
  }

  Interpreter* first_;
  const Node* block_;
  std::shared_ptr<const Program> program_;
  Placement placement_;
  std::vector<ValueId> tensor_inputs_;
  std::vector<std::pair<ValueId, c10::IValue>> numbers_;
  std::vector<std::pair<ValueId, at::Tensor>> buffers_;
};

Interpreter::Interpreter(std::shared_ptr<const Program> program, const Placement& placement)
    : program_(std::move(program)), placement_(placement), values_(program_->graph.num_values) {}

void Interpreter::set_missing(ValueId value) {
  is_missing_.resize(values_.size());
  is_missing_[program_->aliases.base_of(value)] = true;
}

const c10::IValue& Interpreter::get(ValueId value) const {
  static const c10::IValue none;
  return !is_missing_.empty() && is_missing_[program_->aliases.base_of(value)] ? none : values_[value];
}

void Interpreter::run(const Nodes& nodes) {
  for (const Node& node : nodes) {
    if (is_missing_.empty() || !leaves_out(node)) {
      run(node);
    }
    free_last_uses(node);
  }
}

void Interpreter::run(const Node& node) {
  switch (node.kind) {
    case Node::Kind::Operator:
    case Node::Kind::Scalar:
      call(node);
      break;
    case Node::Kind::Assign:
      store(node.results.front(), resolve(node.arguments.front()));
      break;
    case Node::Kind::Condition:
      run(is_true(resolve(node.arguments.front())) ? node.body : node.other_body);
      break;
    case Node::Kind::GradMode: {
      const c10::AutoGradMode mode(is_true(resolve(node.arguments.front())));
      run(node.body);
      break;
    }
    case Node::Kind::Autocast:
      run_under_autocast(node);
      break;
    case Node::Kind::TrainingOnly:
      run(node.module->is_training() ? node.body : node.other_body);
      break;
    case Node::Kind::Block:
      is_checkpointing() && is_missing_.empty() ? run_recomputed(node) : run(node.body);
      break;
    case Node::Kind::Fused:
      run_fused(node.body);
      break;
  }
}

void Interpreter::call(const Node& node) try {
  stack_.clear();
  for (const Argument& argument : arguments_in_mode(node)) {
    stack_.push_back(resolve(argument));
  }
  if (node.op) {
    call_operator(node, *node.op);
  } else {
    std::array<double, ScalarOperator::kMostOperands> operands{};
    std::ranges::transform(stack_, operands.begin(), [](const c10::IValue& number) { return number.toDouble(); });
    stack_ = {converted(std::apply(node.scalar->apply, operands), node.scalar_type)};
  }
  for (size_t i = 0; i < node.results.size(); ++i) {
    store(node.results[i], std::move(stack_.at(i)));
  }
} catch (c10::Error& error) {
  // The Trainer tells an allocator's failure from others by its type, so the exception stays what it is.
  error.add_context(node.describe());
  throw;
} catch (const std::runtime_error&) {  // LibTorch throws this for a number that overflows.
  rethrow_as<ModelError>(node.describe());
}

void Interpreter::call_operator(const Node& node, const c10::OperatorHandle& op) {
  if (node.layer && is_adapted(*node.layer)) {
    stack_ = {call_layer(node, stack_)};
    return;
  }
  if (node.needs_one_dtype) {
    convert_to_first_dtype(stack_);
  }
  fit_limits_to_tensors(node.arguments, stack_);
  op.callBoxed(stack_);
}

/// The arguments are those of `torch.autocast`: the device type, the dtype, and whether it is enabled.
void Interpreter::run_under_autocast(const Node& node) {
  const at::DeviceType device = placement_.of(at::Device(resolve(node.arguments[0]).toStringRef())).type();
  std::optional<at::ScalarType> dtype;
  if (is_true(resolve(node.arguments[2]))) {
    dtype =
        node.arguments[1].literal.toOptional<at::ScalarType>().value_or(device == at::kCPU ? at::kBFloat16 : at::kHalf);
  }
  const AutocastScope autocast(device, dtype);
  run(node.body);
}

void Interpreter::run_recomputed(const Node& block) {
  const auto recomputation = std::make_shared<Recomputation>(*this, block);
  const std::vector<at::Tensor> outputs =
      recompute(MultiBlock(std::bind_front(&Recomputation::run, recomputation)), recomputation->inputs());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) {
      set(block.block_outputs[i], outputs[i]);
    }
  }
}

void Interpreter::run_fused(const Nodes& nodes) {
  const auto is_plain = [](const Node& node) { return !node.layer || !is_adapted(*node.layer); };
  const auto read = [this](const Node& node, std::string_view argument) {
    return resolve(arguments_in_mode(node).at(node.position_of(argument).value_or(SIZE_MAX)));
  };
  std::optional<at::Tensor> result;
  if (fused::SubstitutionScope::is_active() && is_missing_.empty() && std::ranges::all_of(nodes, is_plain)) {
    result = run_on_kernels(nodes, read);
  }
  if (!result) {
    run(nodes);
    return;
  }
  const Node& last = nodes.back().kind == Node::Kind::Fused ? nodes.back().body.back() : nodes.back();
  store(last.results.front(), *std::move(result));
  for_each_node(nodes, [this](const Node& node) { free_last_uses(node); });
}

void Interpreter::free_last_uses(const Node& node) {
  for (const ValueId value : node.last_uses) {
    values_[value] = c10::IValue();
  }
}

bool Interpreter::leaves_out(const Node& node) {
  if (std::ranges::none_of(node.reads(),
                           [&](ValueId value) { return is_missing_[program_->aliases.base_of(value)]; })) {
    return false;
  }
  for_each_node(std::span(&node, 1), [&](const Node& each) {
    for (const std::vector<ValueId>& values : {each.defines(), values_written_by(each)}) {
      std::ranges::for_each(values, [&](ValueId value) { set_missing(value); });
    }
  });
  return true;
}

c10::IValue Interpreter::resolve(const Argument& argument) const {
  switch (argument.kind) {
    case Argument::Kind::Value:
      return converted(values_[argument.value], argument.type);
    case Argument::Kind::List: {
      const c10::impl::GenericList list(argument.item_type);
      list.reserve(argument.items.size());
      for (const Argument& item : argument.items) {
        list.push_back(resolve(item));
      }
      return list;
    }
    case Argument::Kind::Device:
      return placement_.of(argument.literal.toDevice());
    case Argument::Kind::Dtype:
      return placement_.of(argument.literal.toScalarType());
    case Argument::Kind::Limit:
      return converted(limit_in(placement_.dtype, argument.literal.toDouble()), argument.type);
    case Argument::Kind::Literal:
      break;
  }
  return argument.literal;
}

void Interpreter::store(const Result& result, c10::IValue value) {
  if (!result.is_list) {
    if (!result.values.empty()) {
      values_[result.values.front()] = std::move(value);
    }
    return;
  }
  const c10::ArrayRef<c10::IValue> items = value.toListRef();
  TORCH_CHECK(items.size() == result.values.size(), "the result has ", items.size(), " tensors, but had ",
              result.values.size(), " in the export");
  for (size_t i = 0; i < items.size(); ++i) {
    values_[result.values[i]] = items[i];
  }
}

}  // namespace stoker::exported
