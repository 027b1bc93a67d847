#include <algorithm>
#include <cmath>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"
#include "kernels/quantized_moments.h"

namespace stoker::fused::cpu {
namespace {

simd::AdamStep adam_step_of(const AdamKernel::Settings& settings) {
  const auto correction = [&](double beta) { return 1 - std::pow(beta, settings.step); };
  const bool shrinks = settings.decouples_decay;
  return {.gradient_scale = settings.grad_scale.defined() ? 1 / *floats_of(settings.grad_scale) : 1,
          .gradient_decay = static_cast<float>(shrinks ? 0 : settings.weight_decay),
          .parameter_scale = static_cast<float>(shrinks ? 1 - (settings.learning_rate * settings.weight_decay) : 1),
          .one_minus_beta1 = static_cast<float>(1 - settings.beta1),
          .beta2 = static_cast<float>(settings.beta2),
          .one_minus_beta2 = static_cast<float>(1 - settings.beta2),
          .step_size = static_cast<float>(settings.learning_rate / correction(settings.beta1)),
          .spread_scale = static_cast<float>(1 / std::sqrt(correction(settings.beta2))),
          .epsilon = static_cast<float>(settings.epsilon)};
}

/// Updates all tensors in one parallel region, whereas ATen opens one for each tensor.
void adam_update(const Tensors& parameters, const Tensors& gradients, const Tensors& exp_avgs,
                 const Tensors& exp_avg_sqs, const AdamKernel::Settings& settings) {
  const simd::AdamStep step = adam_step_of(settings);
  const std::vector<Piece> pieces = cut_into_pieces(parameters);
  for_each_piece(pieces, [&](size_t i) {
    const auto [tensor, span] = pieces[i];
    cpu_kernels().adam(step,
                       {.parameter = mutable_floats_of(parameters[tensor]) + span.begin,
                        .gradient = floats_of(gradients[tensor]) + span.begin,
                        .mean = mutable_floats_of(exp_avgs[tensor]) + span.begin,
                        .square = mutable_floats_of(exp_avg_sqs[tensor]) + span.begin},
                       span.size());
  });
}

void adam_update_8bit(const Tensors& parameters, const Tensors& gradients, const Tensors& exp_avgs,
                      const Tensors& exp_avg_sqs, const Tensors& scales, const AdamKernel::Settings& settings) {
  const simd::AdamStep step = adam_step_of(settings);
  const std::vector<Piece> pieces = cut_into_pieces(parameters);  // Each begins where a block does.
  for_each_piece(pieces, [&](size_t i) {
    const auto [tensor, span] = pieces[i];
    for (int64_t start = span.begin; start < span.end; start += kMomentBlock) {
      cpu_kernels().adam_8bit(step,
                              {.parameter = mutable_floats_of(parameters[tensor]) + start,
                               .gradient = floats_of(gradients[tensor]) + start,
                               .mean = exp_avgs[tensor].mutable_data_ptr<int8_t>() + start,
                               .square = exp_avg_sqs[tensor].mutable_data_ptr<uint8_t>() + start,
                               .scales = mutable_floats_of(scales[tensor]) + (2 * start / kMomentBlock),
                               .dither = static_cast<float>(settings.step % kDitherPeriod) * kDitherOfStep},
                              std::min(kMomentBlock, span.end - start));
    }
  });
}

}  // namespace

AdamKernel adam_kernel() {
  return {.accepts = fit_cpu_kernels, .update = adam_update, .update_8bit = adam_update_8bit};
}

}  // namespace stoker::fused::cpu
