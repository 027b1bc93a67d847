#include <fmt/format.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include <stoker/core/error.h>
#include <stoker/nn/script_model.h>

#include "core/messages/rethrow.h"
#include "nn/layers/layer_classes.h"
#include "nn/wrappers/fixed_mode.h"
#include "nn/wrappers/named_outputs.h"

namespace stoker {
namespace {

namespace jit = torch::jit;

jit::Stack arguments_from(const Batch& batch, const c10::FunctionSchema& schema, const std::string& input_name) {
  jit::Stack stack;
  for (size_t i = 1; i < schema.arguments().size(); ++i) {  // The first argument is `self`.
    const c10::Argument& argument = schema.arguments()[i];
    const std::optional<c10::IValue>& fallback = argument.default_value();
    if (batch.contains(argument.name())) {
      stack.emplace_back(batch[argument.name()]);
    } else if (i == 1 && batch.contains(input_name)) {
      stack.emplace_back(batch[input_name]);
    } else if (fallback) {
      stack.push_back(*fallback);
    } else if (argument.type()->kind() == c10::TypeKind::OptionalType) {
      stack.emplace_back();
    } else {
      throw ModelError(fmt::format("the TorchScript module's forward takes '{}', which is not in the batch {}",
                                   argument.name(), describe(batch)));
    }
  }
  return stack;
}

ModelOutput read_output(const c10::IValue& result) {
  ModelOutput output;
  if (result.isTensor()) {
    output = detail::to_output(result.toTensor());
  } else if (result.isGenericDict() && result.toGenericDict().keyType()->kind() == c10::TypeKind::StringType) {
    for (const auto& entry : result.toGenericDict()) {
      add_named_output(output, entry.key().toStringRef(), entry.value());
    }
  } else if (result.isTuple()) {
    const auto& fields = result.toTupleRef().type()->schema();  // Only a named tuple has a schema.
    for (size_t i = 0; const c10::IValue& value : result.toTupleRef().elements()) {
      add_named_output(output, fields ? fields->arguments()[i].name() : name_in_tuple(output, value, i), value);
      ++i;
    }
  } else {
    throw ModelError(fmt::format("the TorchScript module returned {}; return a tensor, a tuple or a dictionary by name",
                                 result.type()->repr_str()));
  }
  return output;
}

template <class NamedTensors>
TensorDict to_dict(const NamedTensors& named) {
  TensorDict tensors;
  for (const auto& entry : named) {
    tensors.set(entry.name, entry.value);
  }
  return tensors;
}

/// Adds the training mode of each dropout, batch norm and recurrent layer in the block whose mode is a constant.
void collect_fixed_modes(jit::Block& block, std::set<bool>& modes) {
  for (jit::Node* node : block.nodes()) {
    for (jit::Block* inner : node->blocks()) {
      collect_fixed_modes(*inner, modes);
    }
    const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
    const auto constant = [&](const char* name) {
      const std::optional<int> place = schema != nullptr ? schema->argumentIndexWithName(name) : std::nullopt;
      return place ? jit::toIValue(node->input(*place)).value_or(c10::IValue()) : c10::IValue();
    };
    const c10::IValue mode = constant("train").isBool() ? constant("train") : constant("training");
    const c10::IValue probability = constant("p").isDouble() ? constant("p") : constant("dropout");
    if (mode.isBool() && (!probability.isDouble() || probability.toDouble() > 0)) {
      modes.insert(mode.toBool());
    }
  }
}

class ScriptModel final : public Model {
 public:
  ScriptModel(jit::Module module, std::optional<Loss> loss, SupervisedOptions options)
      : module_(std::move(module)), loss_(std::move(loss)), options_(std::move(options)) {
    if (!module_.find_method("forward")) {
      throw ArgumentError("the TorchScript module has no forward method");
    }
  }

  ModelOutput forward(const Batch& batch) override {
    const c10::FunctionSchema& schema = module_.get_method("forward").function().getSchema();
    ModelOutput output = read_output(call(arguments_from(batch, schema, options_.input_name), batch));
    return loss_ ? scored_output(std::move(output), "the TorchScript module", batch, *loss_, options_) : output;
  }

  TensorDict named_parameters() const override { return to_dict(module_.named_parameters()); }
  TensorDict named_buffers() const override { return to_dict(module_.named_buffers()); }

  bool is_training() const override { return module_.is_training(); }

  void set_training(bool training) override { restore_modes(std::vector(modes().size(), training)); }

  std::vector<bool> modes() const override {
    std::vector<bool> result;
    for (const jit::Module& part : module_.modules()) {
      result.push_back(part.is_training());
    }
    return result;
  }

  void restore_modes(const std::vector<bool>& modes) override {
    size_t next = 0;
    for (jit::Module part : module_.modules()) {
      if (next < modes.size() && part.hasattr("training")) {  // A frozen module has no mode.
        part.setattr("training", static_cast<bool>(modes[next]));
      }
      ++next;
    }
  }

  std::set<std::string> no_decay_parameters() const override {
    std::set<std::string> names = Model::no_decay_parameters();
    for (const auto& part : module_.named_modules()) {
      const std::optional<c10::QualifiedName>& type = part.value.type()->name();
      if (type && is_norm_class(type->name())) {
        for (const auto& own : part.value.named_parameters(/*recurse=*/false)) {
          names.insert(child_name(part.name, own.name));
        }
      }
    }
    return names;
  }

  std::set<std::string> embedding_and_head_parameters() const override {
    std::set<std::string> names = Model::embedding_and_head_parameters();
    for (const auto& part : module_.named_modules()) {
      if (const auto& type = part.value.type()->name(); type && is_embedding_class(type->name())) {
        names.insert(child_name(part.name, "weight"));
      }
    }
    return names;
  }

  std::optional<bool> fixed_mode() const {
    const std::shared_ptr<jit::Graph> graph = module_.get_method("forward").graph()->copy();
    jit::Inline(*graph);
    std::set<bool> modes;
    collect_fixed_modes(*graph->block(), modes);
    return modes.empty() ? std::nullopt : std::optional(modes.contains(true));
  }

 private:
  c10::IValue call(jit::Stack arguments, const Batch& batch) {
    // The JIT optimizer rewrites the graph after its first few runs, so a resumed run would compute different bits.
    const jit::GraphOptimizerEnabledGuard as_written(false);
    try {
      return module_.forward(std::move(arguments));
    } catch (const std::runtime_error&) {  // The interpreter throws these, not LibTorch's own errors.
      const std::string doing = fmt::format("the TorchScript module failed on the batch {}", describe(batch));
      is_out_of_memory_error() ? rethrow_as<OutOfMemoryError>(doing) : rethrow_as<ModelError>(doing);
    }
  }

  jit::Module module_;
  std::optional<Loss> loss_;
  SupervisedOptions options_;
};

}  // namespace

std::optional<bool> fixed_training_mode(const Model& model) {
  const auto* script = dynamic_cast<const ScriptModel*>(&model);
  return script != nullptr ? script->fixed_mode() : std::nullopt;
}

std::shared_ptr<Model> from_script(const jit::Module& module) {
  return std::make_shared<ScriptModel>(module, std::nullopt, SupervisedOptions());
}

std::shared_ptr<Model> supervised(const jit::Module& module, Loss loss, SupervisedOptions options) {
  return std::make_shared<ScriptModel>(module, std::move(loss), std::move(options));
}

}  // namespace stoker
