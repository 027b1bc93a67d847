#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// Gives each thread one span of the inputs, with the index at which it starts.
void for_each_gated_span(const Tensors& inputs, Activation activation,
                         c10::function_ref<void(const simd::GatedSpan& span, int64_t start)> work) {
  const at::Tensor gate = contiguous_floats(inputs[0]);
  const at::Tensor value = contiguous_floats(inputs[1]);
  const int64_t parts = threads_for(gate.numel());
  run_parts(parts, [&](int64_t part) {
    const Span own = share_of(gate.numel(), part, parts, simd::kMostLanes);
    work({activation, floats_of(gate) + own.begin, floats_of(value) + own.begin, own.size()}, own.begin);
  });
}

at::Tensor gate_forward(const Tensors& inputs, Activation activation) {
  const at::Tensor output = empty_floats(inputs[0].sizes());
  for_each_gated_span(inputs, activation, [to = mutable_floats_of(output)](const simd::GatedSpan& span, int64_t start) {
    cpu_kernels().gate(span, to + start);
  });
  return in_dtype(output, at::promote_types(inputs[0].scalar_type(), inputs[1].scalar_type()));
}

Tensors gate_backward(const Tensors& inputs, const at::Tensor& given, Activation activation) {
  const at::Tensor gradient = contiguous_floats(given);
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
  return {.accepts = fit_cpu_kernels_mixed, .forward = gate_forward, .backward = gate_backward};
}

}  // namespace stoker::fused::cpu
