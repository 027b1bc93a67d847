#include "nn/adapter.h"

#include <cmath>
#include <utility>

#include <stoker/runtime/random.h>

#include "core/range.h"

namespace stoker::detail {

void AdapterSpec::validate() const {
  Range::between(1, 65536).check(is_lora() ? "LoRA's rank" : "a bottleneck adapter's size", rank);
  Range{.low = 0, .high = 1e30, .excludes_low = true}.check("LoRA's alpha", alpha);
  Range::below_one().check("an adapter's dropout", dropout);
}

at::Tensor widened(const at::Tensor& tensor) {
  return tensor.detach().to(at::promote_types(tensor.scalar_type(), at::kFloat));
}

Adapter::Adapter(AdapterSpec spec, int64_t inputs, int64_t outputs, const at::TensorOptions& options)
    : spec_(std::move(spec)) {
  spec_.validate();
  register_tensors(inputs, outputs, options);
}

void Adapter::reset() {
  register_tensors(down.size(1), up.size(0), down.options());
}

void Adapter::register_tensors(int64_t inputs, int64_t outputs, const at::TensorOptions& options) {
  down = register_parameter("down", torch::zeros({spec_.rank, inputs}, options));
  up = register_parameter("up", torch::zeros({outputs, spec_.rank}, options));
  if (is_lora()) {
    alpha_ = register_buffer("alpha", torch::full({}, spec_.alpha, options.dtype(at::kFloat)));
  } else {
    down_bias_ = register_parameter("down_bias", torch::zeros({spec_.rank}, options));
    up_bias_ = register_parameter("up_bias", torch::zeros({outputs}, options));
  }
}

// Drawn on the CPU in float32, so that the device and the dtype do not change the numbers. The distributions are
// peft's.
void Adapter::initialise(Rng rng, bool for_lookup) {
  const torch::NoGradGuard no_grad;
  const at::Generator generator = make_generator(rng);
  if (for_lookup) {
    up.copy_(at::empty(up.sizes(), at::kFloat).normal_(0, 1, generator));
  } else {
    const double bound = 1 / std::sqrt(static_cast<double>(down.size(1)));
    down.copy_(at::empty(down.sizes(), at::kFloat).uniform_(-bound, bound, generator));
  }
}

AdapterSpec Adapter::spec() const {
  AdapterSpec spec = spec_;
  if (is_lora() && alpha_.item<float>() != static_cast<float>(spec.alpha)) {  // Weights were loaded since.
    spec.alpha = alpha_.item<double>();
  }
  return spec;
}

bool Adapter::adds_nothing() const {
  const auto is_zero = [](const at::Tensor& tensor) { return !tensor.any().item<bool>(); };
  return is_lora() ? is_zero(up) || is_zero(down) : is_zero(up) && is_zero(up_bias_);
}

at::Tensor Adapter::forward(const at::Tensor& input) const {
  const at::Tensor narrow = at::linear(at::dropout(input, spec_.dropout, is_training()), down, down_bias_);
  return at::linear(is_lora() ? narrow * scale() : at::gelu(narrow), up, up_bias_);
}

at::Tensor Adapter::look_up(const at::Tensor& indices, int64_t padding_idx) const {
  return at::linear(at::embedding(down.t(), indices, padding_idx) * scale(), up);
}

at::Tensor Adapter::project(const at::Tensor& hidden) const {
  return at::matmul(at::matmul(hidden, up) * scale(), down);
}

at::Tensor Adapter::weight_change() const {
  return at::matmul(widened(up) * (spec().alpha / static_cast<double>(spec_.rank)), widened(down));
}

}  // namespace stoker::detail
