#include "nn/exported/network.h"

#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "nn/exported/interpreter.h"
#include "nn/exported/modes.h"
#include "nn/wrappers/named_outputs.h"
#include "runtime/scopes.h"

namespace stoker::exported {
namespace {

/// NumPy's float64 or a file's int32 is converted, but nothing that would lose its fractions.
at::Tensor in_dtype(const at::Tensor& tensor, const ExportedInput& input, const Placement& placement) {
  const at::ScalarType wanted = placement.of(input.dtype);
  if (wanted != at::kBool && !at::canCast(tensor.scalar_type(), wanted)) {
    throw ModelError(fmt::format("'{}' is {}, but the model was exported for {}", input.name, describe(tensor),
                                 c10::getDtypeNames(wanted).first));
  }
  return tensor.scalar_type() == wanted ? tensor : tensor.to(wanted);
}

[[noreturn]] void fail_without(const std::vector<std::string>& missing, const Batch& batch) {
  throw ModelError(
      fmt::format("the exported model's forward takes {}, but the batch is {}; give each argument a field of its name",
                  join_first(missing), describe(batch)));
}

/// Returns the names of the inputs that the batch lacks.
std::vector<std::string> set_inputs(Interpreter& interpreter, Program& program, const Batch& batch,
                                    const std::string& input_name, const Placement& placement) {
  const std::vector<ExportedInput>& inputs = program.shapes.inputs();
  const bool is_taken = std::ranges::count(inputs, input_name, &ExportedInput::name) > 0;
  std::vector<at::Tensor> tensors;
  std::vector<std::string> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool takes_input_field = i == 0 && !is_taken && !batch.contains(inputs[i].name);
    const at::Tensor& tensor = tensors.emplace_back(batch.find(takes_input_field ? input_name : inputs[i].name));
    if (tensor.defined()) {
      interpreter.set(program.signature.inputs[i].value, in_dtype(tensor, inputs[i], placement));
    } else {
      interpreter.set_missing(program.signature.inputs[i].value);
      missing.push_back("'" + inputs[i].name + "'");
    }
  }
  program.shapes.check(tensors);
  return missing;
}

ModelOutput read_output(const Interpreter& interpreter, const Signature& signature) {
  ModelOutput output;
  for (const auto& [name, position, value] : signature.outputs) {
    const c10::IValue& result = interpreter.get(value);
    add_named_output(output, name.empty() ? name_in_tuple(output, result, position) : name, result);
  }
  // An output such as `last_hidden_state` stands in for the logits.
  const auto first = std::ranges::find_if(output.extras, [](const auto& extra) { return extra.second.dim() > 0; });
  if (!output.predictions.defined() && first != output.extras.end()) {
    output.predictions = first->second;
    output.extras.erase(std::string(first->first));
  }
  return output;
}

/// Without an input, a pass is of use only if all that it lacks is its loss: a scalar, which comes first or is so
/// named.
bool lacks_only_loss(const Interpreter& interpreter, const Signature& signature) {
  return signature.outputs.size() > 1 && std::ranges::all_of(signature.outputs, [&](const Signature::Output& output) {
           const bool is_loss =
               output.name.empty() ? output.position == 0 : output.name.ends_with("loss") || output.name == "num_items";
           return is_loss || !interpreter.get(output.value).isNone();
         });
}

}  // namespace

Network::Network(const std::filesystem::path& path, TensorDict weights)
    : archive_(path, weights),
      main_(archive_.main_program()),
      training_(archive_.training_program()),
      tree_(programs(), weights) {
  bind(main_);
  if (training_) {
    bind(*training_);
  }
}

std::vector<Program*> Network::programs() const {
  return training_ ? std::vector{main_.program.get(), training_->program.get()} : std::vector{main_.program.get()};
}

void Network::bind(BoundProgram& bound) {
  for (const Signature::State& state : bound.program->signature.state) {
    const at::Tensor* tensor = bound.owned.emplace_back(tree_.find(state.name));
    bound.constants.push_back(tensor == nullptr ? bound.program->constants[state.name] : at::Tensor());
    if (tensor != nullptr && tensor->is_floating_point()) {
      floating_weights_.push_back({tensor, tensor->scalar_type()});
    }
  }
}

Placement Network::placement_for(const Program& program, const Batch& batch) const {
  const auto weight =
      std::ranges::find_if(floating_weights_, [](const Weight& each) { return each.tensor->defined(); });
  if (weight == floating_weights_.end()) {
    return {.exported_device = program.device,
            .device = batch.empty() ? at::Device(at::kCPU) : batch.begin()->second.device()};
  }
  return {.exported_device = program.device,
          .device = weight->tensor->device(),
          .exported_dtype = weight->exported_dtype,
          .dtype = weight->tensor->scalar_type()};
}

void Network::place_constants(BoundProgram& bound, const Placement& placement) {
  if (bound.constants_placement == placement) {
    return;
  }
  const AutogradScope autograd;  // A constant that evaluation placed must serve in training too.
  for (size_t i = 0; i < bound.owned.size(); ++i) {
    if (bound.owned[i] == nullptr) {
      const at::Tensor& original = bound.program->constants[bound.program->signature.state[i].name];
      bound.constants[i] = original.to(placement.device, placement.of(original.scalar_type()));
    }
  }
  bound.constants_placement = placement;
}

ModelOutput Network::forward(const Batch& batch, const std::string& input_name) {
  const bool is_training = tree_.root()->is_training();
  BoundProgram& bound = is_training && training_ ? *training_ : main_;
  Program& program = *bound.program;
  const Placement placement = placement_for(program, batch);
  place_constants(bound, placement);

  Interpreter interpreter(bound.program, placement);
  // A lone graph may be the one for training, whose updates of buffers must not last in evaluation.
  const bool keeps_updates = is_training || training_;
  for (size_t i = 0; i < bound.owned.size(); ++i) {
    const Signature::State& state = program.signature.state[i];
    const at::Tensor& tensor = bound.owned[i] != nullptr ? *bound.owned[i] : bound.constants[i];
    const bool is_shielded = (!keeps_updates || bound.owned[i] == nullptr) && program.aliases.is_written(state.value);
    interpreter.set(state.value, is_shielded ? tensor.clone() : tensor);
  }
  const std::vector<std::string> missing = set_inputs(interpreter, program, batch, input_name, placement);
  if (!missing.empty() && is_training) {
    fail_without(missing, batch);
  }
  interpreter.run();
  if (!missing.empty() && !lacks_only_loss(interpreter, program.signature)) {
    fail_without(missing, batch);
  }
  return read_output(interpreter, program.signature);
}

std::string Network::mode_warning() const {
  if (training_) {
    return "";
  }
  if (const std::string node = find_fixed_evaluation(main_.program->graph); !node.empty()) {
    return fmt::format(
        "the model was exported in evaluation mode, as {} shows. So it trains without dropout, and batch norm keeps "
        "its running statistics. To train as in Python, export it after model.train(), or with stoker_export.export",
        node);
  }
  if (const std::string node = find_random_evaluation(main_.program->graph); !node.empty()) {
    return fmt::format(
        "the exported model draws random numbers in evaluation too, with {}. If it should do so only in training, "
        "export it with stoker_export.export, which keeps both modes",
        node);
  }
  return "";
}

}  // namespace stoker::exported
