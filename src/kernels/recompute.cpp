#include "kernels/recompute.h"

#include <algorithm>
#include <memory>
#include <utility>

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include <stoker/core/error.h>
#include <stoker/nn/recompute.h>
#include <stoker/runtime/autocast.h>

#include "kernels/device_kernels.h"
#include "kernels/substitution.h"
#include "runtime/scopes.h"
#include "torch_compat/cudnn_dropout_watch.h"
#include "torch_compat/graph_boundary.h"

namespace stoker {
namespace {

using fused::Tensors;

thread_local int checkpointing_scopes = 0;
thread_local uint64_t blocks_recomputed = 0;

at::Device device_among(const Tensors& tensors) {
  const auto found =
      std::ranges::find_if(tensors, [](const at::Tensor& each) { return each.defined() && !each.is_cpu(); });
  return found != tensors.end() ? found->device() : at::Device(at::kCPU);
}

/// Holds everything needed to rerun a block exactly as it first ran.
struct BlockRecord : torch::CustomClassHolder {
  BlockRecord(MultiBlock block, at::Device device)
      : block(std::move(block)),
        device(device),
        rng(capture_global_rng(device)),
        host_autocast(autocast_dtype(at::kCPU)),
        device_autocast(autocast_dtype(device.type())),
        substitutes(fused::SubstitutionScope::is_active()) {}

  Tensors run(const Tensors& inputs) const {
    const AutocastScope on_host(at::kCPU, host_autocast);
    const AutocastScope on_device(device.type(), device_autocast);
    const fused::SubstitutionScope substitution(substitutes);
    return block(inputs);
  }

  Tensors run_first(const Tensors& inputs) const {
    if (device.is_cpu()) {
      return run(inputs);
    }
    const CudnnDropoutWatch cudnn_dropout;
    Tensors outputs = run(inputs);
    if (cudnn_dropout.saw_any()) {
      throw ModelError(
          "a recomputed block has an RNN with dropout, whose masks cuDNN cannot repeat, so its gradients would be "
          "wrong; "
          "call the RNN outside the block, or put dropout layers between RNNs of one layer each");
    }
    return outputs;
  }

  Tensors run_again(const Tensors& inputs) const {
    const ScopeExit put_back([this, now = capture_global_rng(device)] { restore_global_rng(now, device); });
    restore_global_rng(rng, device);
    const c10::AutoGradMode with_gradients(true);
    return run(inputs);
  }

  MultiBlock block;
  at::Device device;
  TensorDict rng;
  std::optional<at::ScalarType> host_autocast;
  std::optional<at::ScalarType> device_autocast;
  bool substitutes;
  GraphBoundary boundary;
  /// These are the positions of the outputs that require a gradient.
  std::vector<size_t> differentiable;
};

/// Wraps the first run's tensors in a struct, so that autograd does not treat them as the function's inputs.
struct FirstRun {
  Tensors inputs;
  Tensors outputs;
};

/// This node replaces the whole block in the graph. Its inputs are the boundary's outlets.
struct Recompute : torch::autograd::Function<Recompute> {
  static Tensors forward(torch::autograd::AutogradContext* context, at::TensorList /*outlets*/,
                         const c10::intrusive_ptr<BlockRecord>& record, const FirstRun& first) {
    context->saved_data["record"] = c10::IValue::make_capsule(record);
    context->save_for_backward(first.inputs);
    context->set_materialize_grads(false);
    Tensors outputs;
    for (const at::Tensor& output : first.outputs) {
      outputs.push_back(output.variable_data());
    }
    return outputs;
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& output_gradients) {
    const auto record = c10::static_intrusive_pointer_cast<BlockRecord>(context->saved_data["record"].toCapsule());
    const Tensors inputs = context->get_saved_variables();
    const uint64_t mark = GraphBoundary::mark();
    const Tensors all = record->run_again(inputs);
    Tensors outputs;
    Tensors gradients;
    for (size_t i = 0; i < output_gradients.size(); ++i) {
      if (output_gradients[i].defined()) {
        outputs.push_back(all.at(record->differentiable[i]));
        gradients.push_back(output_gradients[i]);
      }
    }
    if (c10::GradMode::is_enabled()) {  // The second derivative would run through the part of the graph that is cut.
      throw ModelError(
          "a recomputed block cannot be differentiated twice; call it directly where create_graph is used");
    }
    const Tensors leaves = record->boundary.cut(outputs, mark);
    Tensors found = outputs.empty() ? Tensors(leaves.size())
                                    : torch::autograd::grad(outputs, leaves, gradients, /*retain_graph=*/false,
                                                            /*create_graph=*/false, /*allow_unused=*/true);
    found.resize(leaves.size() + 2);  // `record` and `first` get no gradient.
    return found;
  }
};

MultiBlock of_one_tensor(const Block& block) {
  return [block](const Tensors& inputs) { return Tensors{block(inputs.front())}; };
}

std::vector<int64_t> versions_of(const Tensors& tensors) {
  std::vector<int64_t> versions;
  for (const at::Tensor& tensor : tensors) {
    versions.push_back(tensor.defined() && !tensor.is_inference() ? tensor._version() : 0);
  }
  return versions;
}

}  // namespace

// The first run builds its graph as usual, but only to find the tensors that receive gradients. Those include the
// parameters and whatever the block captured. Each then gets its gradient once, through the outer backward pass.
Tensors recompute(const MultiBlock& block, const Tensors& inputs) {
  ++blocks_recomputed;
  if (!c10::GradMode::is_enabled()) {
    return block(inputs);
  }
  const auto record = c10::make_intrusive<BlockRecord>(block, device_among(inputs));
  const std::vector<int64_t> versions = versions_of(inputs);
  const uint64_t mark = GraphBoundary::mark();
  Tensors outputs = record->run_first(inputs);
  if (versions_of(inputs) != versions) {
    throw ModelError("a recomputed block changed its input in place, and so could not run again; give it a clone");
  }
  FirstRun first{.inputs = inputs, .outputs = {}};
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined() && outputs[i].requires_grad() && GraphBoundary::is_made_since(outputs[i], mark)) {
      record->differentiable.push_back(i);
      first.outputs.push_back(outputs[i]);
    }
  }
  if (first.outputs.empty()) {
    return outputs;
  }
  record->boundary = GraphBoundary::of(first.outputs, mark);
  const Tensors outlets = record->boundary.outlets();
  for (size_t i = 0; const at::Tensor& output : Recompute::apply(at::TensorList(outlets), record, first)) {
    outputs[record->differentiable[i++]] = output;
  }
  return outputs;
}

at::Tensor recompute(const Block& block, const at::Tensor& input) {
  return recompute(of_one_tensor(block), Tensors{input}).front();
}

Tensors recompute_if_enabled(const MultiBlock& block, const Tensors& inputs) {
  return is_checkpointing() ? recompute(block, inputs) : block(inputs);
}

at::Tensor recompute_if_enabled(const Block& block, const at::Tensor& input) {
  return is_checkpointing() ? recompute(block, input) : block(input);
}

uint64_t recomputed_blocks() {
  return blocks_recomputed;
}

bool is_checkpointing() {
  return checkpointing_scopes > 0;
}

GradientCheckpointingScope::GradientCheckpointingScope() : blocks_before_(blocks_recomputed) {
  ++checkpointing_scopes;
}

GradientCheckpointingScope::~GradientCheckpointingScope() {
  --checkpointing_scopes;
}

bool GradientCheckpointingScope::was_used() const {
  return blocks_recomputed != blocks_before_;
}

}  // namespace stoker
