#include "kernels/substitution.h"

#include <memory>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/matmul_native.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/tanh.h>
#include <torch/library.h>

#include <stoker/nn/fused.h>

#include "kernels/activation.h"
#include "kernels/attention_by_head.h"
#include "kernels/batch_norm.h"
#include "kernels/batched_product.h"
#include "kernels/convolution.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cross_entropy.h"
#include "kernels/linear.h"
#include "kernels/lstm.h"
#include "kernels/max_pool.h"
#include "kernels/mlp.h"
#include "torch_compat/dispatch_keys.h"

// A substitute takes only a call that is sure to be valid, and whose result it lays out as LibTorch would. So LibTorch
// still reports every error, and a `view` that worked before still does.
namespace stoker::fused {
namespace {

// These bounds are from benchmarks/substitution.cpp. Below the first, a kernel saves less than its autograd node costs.
// The kernels go row by row, so below the other bounds LibTorch is as fast.
constexpr int64_t kFewestElements = 1024;
constexpr int64_t kFewestWeights = 64;
constexpr int64_t kNarrowestDropout = 4;
constexpr int64_t kNarrowestNorm = 256;
constexpr int64_t kFewestClasses = 16;

bool may_substitute(at::ArrayRef<at::Tensor> tensors) {
  return !is_below_autograd() && cpu::fit_cpu_gemm_mixed(tensors);
}

bool may_substitute_elementwise(const at::Tensor& input) {
  return may_substitute(input) && input.numel() >= kFewestElements && input.is_contiguous();
}

bool is_absent_or_of_size(const at::Tensor& vector, int64_t size) {
  return !vector.defined() || vector.sizes().equals({size});
}

/// `inputs_dim` is the dimension of `matrix` that meets the input's features.
std::optional<at::Tensor> linear_on_kernels(const at::Tensor& input, const at::Tensor& matrix, int64_t inputs_dim,
                                            const at::Tensor& bias) {
  if (!may_substitute({input, matrix}) || !matrix.defined() || matrix.dim() != 2) {
    return std::nullopt;
  }
  const auto weight = [&] { return inputs_dim == 1 ? matrix : matrix.t(); };
  if (suits_stock_linear(input, matrix, inputs_dim, bias)) {
    return stock_linear(input, weight(), bias);
  }
  const bool repays_its_node = cpu::product_dtype() != at::kFloat && matrix.numel() >= kFewestWeights;
  return repays_its_node ? mlp_layer_on_kernels(input, {weight(), bias}) : std::nullopt;
}

at::Tensor substitute_linear(const at::Tensor& input, const at::Tensor& weight, const std::optional<at::Tensor>& bias) {
  const StockOperatorsScope stock;
  std::optional<at::Tensor> output = linear_on_kernels(input, weight, 1, bias.value_or(at::Tensor()));
  return output ? *std::move(output) : at::linear(input, weight, bias);
}

// `torch::nn::Linear` calls these two, and not `linear`.
at::Tensor substitute_matmul(const at::Tensor& input, const at::Tensor& matrix) {
  if (!is_below_autograd() && cpu::fit_cpu_gemm({input, matrix}) && input.dim() > 2 && matrix.dim() > 2) {
    return at::native::matmul(input, matrix);  // It broadcasts, and then calls `bmm`.
  }
  const StockOperatorsScope stock;
  std::optional<at::Tensor> output = linear_on_kernels(input, matrix, 0, {});
  return output ? *std::move(output) : at::matmul(input, matrix);
}

at::Tensor substitute_addmm(const at::Tensor& bias, const at::Tensor& input, const at::Tensor& matrix,
                            const at::Scalar& beta, const at::Scalar& alpha) {
  const StockOperatorsScope stock;
  std::optional<at::Tensor> output =
      input.dim() == 2 && beta.equal(1) && alpha.equal(1) ? linear_on_kernels(input, matrix, 0, bias) : std::nullopt;
  return output ? *std::move(output) : at::addmm(bias, input, matrix, beta, alpha);
}

at::Tensor substitute_bmm(const at::Tensor& left, const at::Tensor& right) {
  const StockOperatorsScope stock;
  std::optional<at::Tensor> output = may_substitute({}) ? batched_product_on_kernels(left, right) : std::nullopt;
  return output ? *std::move(output) : at::bmm(left, right);
}

at::Tensor substitute_dropout(const at::Tensor& input, double probability, bool is_training) {
  const StockOperatorsScope stock;
  return is_training && probability > 0 && probability < 1 && may_substitute_elementwise(input) &&
                 input.size(-1) >= kNarrowestDropout
             ? fused::dropout(input, probability)
             : at::dropout(input, probability, is_training);
}

at::Tensor substitute_gelu(const at::Tensor& input, std::string_view form) {
  const StockOperatorsScope stock;
  return gelu_named(form) != Activation::None && may_substitute_elementwise(input) ? activate(input, gelu_named(form))
                                                                                   : at::gelu(input, form);
}

at::Tensor substitute_silu(const at::Tensor& input) {
  const StockOperatorsScope stock;
  return may_substitute_elementwise(input) ? activate(input, Activation::Silu) : at::silu(input);
}

at::Tensor substitute_tanh(const at::Tensor& input) {
  const StockOperatorsScope stock;
  return may_substitute_elementwise(input) ? activate(input, Activation::Tanh) : at::tanh(input);
}

at::Tensor substitute_layer_norm(const at::Tensor& input, c10::SymIntArrayRef shape,
                                 const std::optional<at::Tensor>& weight, const std::optional<at::Tensor>& bias,
                                 double epsilon, bool may_use_cudnn) {
  const StockOperatorsScope stock;
  const Norm norm{.weight = weight.value_or(at::Tensor()), .bias = bias.value_or(at::Tensor()), .epsilon = epsilon};
  const bool fits = norm.weight.defined() && may_substitute(input) && fit_cpu_kernels({norm.weight, norm.bias}) &&
                    input.numel() >= kFewestElements && input.size(-1) >= kNarrowestNorm && shape.size() == 1 &&
                    shape[0] == input.size(-1) && is_absent_or_of_size(norm.weight, input.size(-1)) &&
                    is_absent_or_of_size(norm.bias, input.size(-1));
  return fits ? normalize(input, norm) : at::layer_norm_symint(input, shape, weight, bias, epsilon, may_use_cudnn);
}

at::Tensor substitute_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                const std::optional<at::Tensor>& mask, double dropout, bool is_causal,
                                std::optional<double> scale, bool shares_keys) {
  const StockOperatorsScope stock;
  const AttentionByHead call{query, key, value, mask.value_or(at::Tensor()), dropout, is_causal, scale};
  return !is_below_autograd() && fits_kernels(call) && query.numel() >= kFewestElements
             ? attend_by_head(call)
             : at::scaled_dot_product_attention(query, key, value, mask, dropout, is_causal, scale, shares_keys);
}

at::Tensor substitute_cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                                    const std::optional<at::Tensor>& weight, int64_t reduction,
                                    c10::SymInt ignore_index, double smoothing) {
  const StockOperatorsScope stock;
  if (may_substitute(logits) && logits.dim() == 2 && logits.size(1) >= kFewestClasses &&
      logits.numel() >= kFewestElements && reduction == at::Reduction::Mean && labels.scalar_type() == at::kLong &&
      labels.layout() == at::kStrided && labels.sizes().equals({logits.size(0)})) {
    const CrossEntropyOptions options{.ignore_index = ignore_index.expect_int(),
                                      .label_smoothing = smoothing,
                                      .weight = weight.value_or(at::Tensor())};
    if (std::optional<LossValue> mean = cross_entropy_on_kernels(logits, labels, options)) {
      return mean->loss;
    }
  }
  return at::cross_entropy_loss_symint(logits, labels, weight, reduction, std::move(ignore_index), smoothing);
}

std::optional<at::Tensor> try_convolution(const at::Tensor& input, const at::Tensor& weight,
                                          const std::optional<at::Tensor>& bias, c10::SymIntArrayRef stride,
                                          c10::SymIntArrayRef padding, c10::SymIntArrayRef dilation,
                                          const c10::SymInt& groups) {
  if (!may_substitute(input)) {
    return std::nullopt;
  }
  return convolution_on_kernels({input, weight, bias.value_or(at::Tensor()), C10_AS_INTARRAYREF_SLOW(stride),
                                 C10_AS_INTARRAYREF_SLOW(padding), C10_AS_INTARRAYREF_SLOW(dilation),
                                 groups.expect_int()});
}

// It must be met before autocast, which would cast its weight.
at::Tensor substitute_conv2d(const at::Tensor& input, const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                             c10::SymIntArrayRef stride, c10::SymIntArrayRef padding, c10::SymIntArrayRef dilation,
                             c10::SymInt groups) {
  const StockOperatorsScope stock;
  std::optional<at::Tensor> output = try_convolution(input, weight, bias, stride, padding, dilation, groups);
  return output ? *std::move(output)
                : at::conv2d_symint(input, weight, bias, stride, padding, dilation, std::move(groups));
}

// A `conv2d` with "same" padding calls this one, and so does a decomposed graph.
at::Tensor substitute_convolution(const at::Tensor& input, const at::Tensor& weight,
                                  const std::optional<at::Tensor>& bias, c10::SymIntArrayRef stride,
                                  c10::SymIntArrayRef padding, c10::SymIntArrayRef dilation, bool is_transposed,
                                  c10::SymIntArrayRef output_padding, c10::SymInt groups) {
  const StockOperatorsScope stock;
  std::optional<at::Tensor> output = !is_transposed && is_for_both_axes(C10_AS_INTARRAYREF_SLOW(output_padding), 0)
                                         ? try_convolution(input, weight, bias, stride, padding, dilation, groups)
                                         : std::nullopt;
  return output ? *std::move(output)
                : at::convolution_symint(input, weight, bias, stride, padding, dilation, is_transposed, output_padding,
                                         std::move(groups));
}

at::Tensor substitute_batch_norm(const at::Tensor& input, const std::optional<at::Tensor>& weight,
                                 const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& mean,
                                 const std::optional<at::Tensor>& variance, bool is_training, double momentum,
                                 double epsilon, bool may_use_cudnn) {
  const StockOperatorsScope stock;
  if (may_substitute({})) {
    if (std::optional<at::Tensor> output = batch_norm_on_kernels({.input = input,
                                                                  .weight = weight.value_or(at::Tensor()),
                                                                  .bias = bias.value_or(at::Tensor()),
                                                                  .running_mean = mean.value_or(at::Tensor()),
                                                                  .running_variance = variance.value_or(at::Tensor()),
                                                                  .uses_batch_statistics = is_training,
                                                                  .momentum = momentum,
                                                                  .epsilon = epsilon})) {
      return *std::move(output);
    }
  }
  return at::batch_norm(input, weight, bias, mean, variance, is_training, momentum, epsilon, may_use_cudnn);
}

at::Tensor substitute_max_pool(const at::Tensor& input, at::IntArrayRef size, at::IntArrayRef stride,
                               at::IntArrayRef padding, at::IntArrayRef dilation, bool rounds_up) {
  const StockOperatorsScope stock;
  if (may_substitute({}) && !rounds_up && is_for_both_axes(dilation, 1)) {
    if (std::optional<at::Tensor> output = max_pool_on_kernels(input, size, stride, padding)) {
      return *std::move(output);
    }
  }
  return at::max_pool2d(input, size, stride, padding, dilation, rounds_up);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> substitute_lstm(const at::Tensor& input, at::TensorList states,
                                                               at::TensorList weights, bool has_biases, int64_t layers,
                                                               double dropout, bool is_training, bool is_bidirectional,
                                                               bool is_batch_first) {
  const StockOperatorsScope stock;
  if (may_substitute({})) {
    if (auto outputs = lstm_on_kernels(
            {input, states, weights, has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first})) {
      return *std::move(outputs);
    }
  }
  return at::lstm(input, states, weights, has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first);
}

/// The registrations last as long as this library is loaded, and have no effect on a thread outside a scope.
class Substitutes {
 public:
  Substitutes() {
    others_.fallback(torch::CppFunction::makeFallthrough());
    own_.impl("linear", TORCH_FN(substitute_linear));
    own_.impl("matmul", TORCH_FN(substitute_matmul));
    own_.impl("addmm", TORCH_FN(substitute_addmm));
    own_.impl("bmm", TORCH_FN(substitute_bmm));
    own_.impl("dropout", TORCH_FN(substitute_dropout));
    own_.impl("gelu", TORCH_FN(substitute_gelu));
    own_.impl("silu", TORCH_FN(substitute_silu));
    own_.impl("tanh", TORCH_FN(substitute_tanh));
    own_.impl("layer_norm", TORCH_FN(substitute_layer_norm));
    own_.impl("scaled_dot_product_attention", TORCH_FN(substitute_attention));
    own_.impl("cross_entropy_loss", TORCH_FN(substitute_cross_entropy));
    own_.impl("conv2d", TORCH_FN(substitute_conv2d));
    own_.impl("convolution", TORCH_FN(substitute_convolution));
    own_.impl("batch_norm", TORCH_FN(substitute_batch_norm));
    own_.impl("max_pool2d", TORCH_FN(substitute_max_pool));
    own_.impl("lstm.input", TORCH_FN(substitute_lstm));
  }

 private:
  torch::Library others_{torch::Library::IMPL, "_", kSubstitutionKey, __FILE__, __LINE__};
  torch::Library own_{torch::Library::IMPL, "aten", kSubstitutionKey, __FILE__, __LINE__};
};

/// Returns false if there are no kernels, or if something else in the process has taken the key.
bool has_substitutes() {
  static const std::unique_ptr<const Substitutes> registered =
      has_cpu_kernels() && !c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kSubstitutionKey)
          ? std::make_unique<const Substitutes>()
          : nullptr;
  return registered != nullptr;
}

}  // namespace

SubstitutionScope::SubstitutionScope(bool is_wanted) : key_(is_wanted && has_substitutes()) {}

const char* SubstitutionScope::instruction_set() {
  return has_substitutes() ? cpu_kernels().instruction_set : nullptr;
}

bool SubstitutionScope::is_active() {
  return SubstitutionKeyScope::is_on();
}

}  // namespace stoker::fused
