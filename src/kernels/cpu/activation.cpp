#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// Returns a new tensor of the shape and dtype of `like`, of which each thread fills one span.
at::Tensor fill_by_spans(const at::Tensor& like, c10::function_ref<void(Span span, float* to)> fill) {
  const at::Tensor result = empty_floats(like.sizes());
  const int64_t parts = threads_for(like.numel());
  run_parts(parts, [&, to = mutable_floats_of(result)](int64_t part) {
    const Span own = share_of(like.numel(), part, parts, simd::kMostLanes);
    fill(own, to + own.begin);
  });
  return in_dtype(result, like.scalar_type());
}

at::Tensor activation_forward(const at::Tensor& given, Activation activation) {
  const at::Tensor input = contiguous_floats(given);
  return fill_by_spans(given, [&, from = floats_of(input)](Span span, float* to) {
    cpu_kernels().activate(activation, from + span.begin, span.size(), to, nullptr);
  });
}

at::Tensor activation_backward(const at::Tensor& saved, const at::Tensor& given, Activation activation) {
  const at::Tensor input = contiguous_floats(saved);
  const at::Tensor gradient = contiguous_floats(given);
  return fill_by_spans(saved, [&, from = floats_of(input), beside = floats_of(gradient)](Span span, float* to) {
    cpu_kernels().activate_backward(activation, from + span.begin, beside + span.begin, span.size(), to);
  });
}

at::Tensor activation_backward_from_output(const at::Tensor& saved, const at::Tensor& given, Activation activation) {
  const at::Tensor output = widened(saved);
  const at::Tensor gradient = contiguous_floats(given);
  return fill_by_spans(saved, [&, from = floats_of(output), beside = floats_of(gradient)](Span span, float* to) {
    cpu_kernels().activate_backward_from_output(activation, from + span.begin, beside + span.begin, span.size(), to);
  });
}

}  // namespace

ActivationKernel activation_kernel() {
  return {.accepts = fit_cpu_kernels_mixed,
          .forward = activation_forward,
          .backward = activation_backward,
          .backward_from_output = activation_backward_from_output};
}

}  // namespace stoker::fused::cpu
