#include <memory>
#include <utility>

#include <ATen/record_function.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "kernels/accelerator_attention.h"
#include "kernels/checks.h"
#include "kernels/dropout.h"
#include "kernels/operation.h"
#include "kernels/packed_attention.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

class AttentionOperation final : public OperationWithPlainForm {
 public:
  AttentionOperation(std::unique_ptr<const AttentionKernel::Plan> plan, AttentionOptions options)
      : plan_(std::move(plan)), options_(std::move(options)), dropout_(draw_dropout(options_.dropout)) {
    options_.bias.reset();  // The bias is an input, which autograd saves and frees.
  }

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return plan_->forward(inputs, dropout_);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return plan_->backward(saved, given, dropout_, wanted);
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    if (options_.dropout > 0) {
      throw ModelError("fused attention with dropout cannot be differentiated twice; set its dropout to 0");
    }
    AttentionOptions options = options_;
    options.bias = inputs[3];
    return plain::attention_by_matmul(inputs[0], inputs[1], inputs[2], options);
  }

  std::unique_ptr<const AttentionKernel::Plan> plan_;
  AttentionOptions options_;
  DropoutMask dropout_;
};

void check_attention_arguments(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                               const AttentionOptions& options) {
  const TokenLayout& keys = options.key_layout ? *options.key_layout : options.layout;
  require_features("attention", query);
  const int64_t features = query.size(-1);
  if (features % Range::at_least(1).check("attention's heads", options.heads) != 0) {
    throw ModelError(fmt::format("attention cannot share {} features among {} heads", features, options.heads));
  }
  const int64_t group = heads_per_key("attention", options.heads, options.key_value_heads.value_or(options.heads));
  if (keys.rows() != options.layout.rows()) {
    throw ModelError(
        fmt::format("attention has {} rows of queries, but {} of keys", options.layout.rows(), keys.rows()));
  }
  require_shape("attention", "query", query, {options.layout.num_tokens(), features});
  require_shape("attention", "key", key, {keys.num_tokens(), features / group});
  require_shape("attention", "value", value, {keys.num_tokens(), features / group});
  if (options.bias.defined()) {
    require_shape("attention", "bias", options.bias, {options.heads, options.layout.length(), keys.length()});
  }
  Range::at_least(1).check("attention's sliding_window", options.sliding_window.value_or(1));
  if (options.sliding_window && !options.is_causal) {
    throw ArgumentError("attention has a sliding_window, which needs is_causal");
  }
  check_dropout(options.dropout);
}

}  // namespace

at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const AttentionOptions& options) {
  RECORD_USER_SCOPE("stoker::attention");  // LibTorch's profiler would otherwise not see the kernel.
  check_attention_arguments(query, key, value, options);
  const Tensors inputs = {query, key, value, options.bias};
  const AttentionKernel* kernel = find_kernel(&DeviceKernels::attention, inputs);
  if (kernel != nullptr && is_kernel_dropout(options.dropout)) {
    if (auto plan = kernel->plan(options)) {
      return run_operation(std::make_shared<AttentionOperation>(std::move(plan), options), inputs);
    }
  }
  if (plain::window_hides_keys(options)) {
    return plain::attention(query, key, value, options);
  }
  AttentionOptions ungrouped = options;
  ungrouped.key_value_heads.reset();
  const at::Tensor keys = plain::for_every_head(key, options);
  const at::Tensor values = plain::for_every_head(value, options);
  const at::Tensor mixed =
      (query.is_cpu() ? packed_cpu_attention : accelerator::attention)(query, keys, values, ungrouped);
  return mixed.defined() ? mixed : plain::attention(query, keys, values, ungrouped);
}

}  // namespace stoker::fused
