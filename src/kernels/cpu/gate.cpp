#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// Gives each thread one span of the inputs, with the index at which it starts.
void for_each_gated_span(const Tensors& inputs, Activation activation,
                         c10::function_ref<void(const simd::GatedSpan& span, int64_t start)> work) {
  const at::Tensor gate = inputs[0].contiguous();
  const at::Tensor value = inputs[1].contiguous();
  const int64_t parts = threads_for(gate.numel());
  run_parts(parts, [&](int64_t part) {
    const Span own = share_of(gate.numel(), part, parts, simd::kMostLanes);
    work({activation, floats_of(gate) + own.begin, floats_of(value) + own.begin, own.size()}, own.begin);
  });
}

at::Tensor gate_forward(const Tensors& inputs, Activation activation) {
  at::Tensor output = empty_floats(inputs[0].sizes());
  for_each_gated_span(inputs, activation, [to = mutable_floats_of(output)](const simd::GatedSpan& span, int64_t start) {
    cpu_kernels().gate(span, to + start);
  });
  return output;
}

Tensors gate_backward(const Tensors& inputs, const at::Tensor& given, Activation activation) {
  const at::Tensor gradient = given.contiguous();
  Tensors found = {empty_floats(given.sizes()), empty_floats(given.sizes())};
  float* of_gate = mutable_floats_of(found[0]);
  float* of_value = mutable_floats_of(found[1]);
  for_each_gated_span(inputs, activation, [&](const simd::GatedSpan& span, int64_t start) {
    cpu_kernels().gate_backward(span, floats_of(gradient) + start, of_gate + start, of_value + start);
  });
  return found;
}

}  // namespace

GateKernel gate_kernel() {
  return {.accepts = fit_cpu_kernels, .forward = gate_forward, .backward = gate_backward};
}

}  // namespace stoker::fused::cpu
