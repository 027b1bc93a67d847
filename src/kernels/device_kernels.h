#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include <ATen/core/Tensor.h>

#include <stoker/nn/fused.h>
#include <stoker/nn/fused_attention.h>

#include "kernels/dropout_mask.h"
#include "kernels/frozen_linear.h"
#include "kernels/orthogonalize.h"
#include "kernels/rotary.h"
#include "kernels/top_candidates.h"

// This is the interface between the operations in this folder and each device's subfolder. An operation checks its
// arguments, owns its autograd node, and has a plain ATen form. A device supplies tensor-level functions, which trust
// their arguments. A `backward` returns one gradient for each input, and may leave undefined those not `wanted`.
namespace stoker::fused {

using Tensors = std::vector<at::Tensor>;
/// Returns whether a kernel takes these tensors. Any of them but the first may be undefined.
using Accepts = bool (*)(at::ArrayRef<at::Tensor> tensors);

/// Computes `activation(input * weight^T + bias)`. Its inputs are those three tensors.
struct LinearKernel {
  struct Output {
    at::Tensor value;
    /// This is the activation's derivative. It is undefined unless `keeps_slopes` was set.
    at::Tensor slopes;
  };
  struct Saved {
    /// Each of these two is defined only if the other's gradient may be wanted.
    at::Tensor input{};
    at::Tensor weight{};
    /// This is the activation's derivative if `has_slopes`, and otherwise the output of ReLU or tanh, or undefined.
    at::Tensor activated{};
    Activation activation = Activation::None;
    bool has_slopes = false;
    at::IntArrayRef input_shape{};
    /// The weight's gradient gets the weight's layout, so that autograd need not copy it.
    bool is_weight_transposed = false;
  };

  Accepts accepts = nullptr;
  /// Returns whether the kernel is faster than LibTorch on a GEMM of these sizes.
  bool (*outruns_libtorch)(int64_t rows, int64_t inputs, int64_t outputs) = nullptr;
  Output (*forward)(const Tensors& inputs, Activation activation, bool keeps_slopes) = nullptr;
  Tensors (*backward)(const Saved& saved, const at::Tensor& gradient, const std::vector<bool>& wanted) = nullptr;
};

/// Computes consecutive linear layers with their activations. Its inputs are the input, and then each layer's
/// contiguous weight and its bias.
struct MlpKernel {
  using Activations = c10::ArrayRef<Activation>;

  Accepts accepts = nullptr;
  /// Returns whether a layer of these sizes is quicker as a part of an MLP than in LibTorch.
  bool (*outruns_libtorch)(int64_t rows, int64_t inputs, int64_t outputs) = nullptr;
  /// Unless `saved` is null, it appends to it what the backward pass needs beside the inputs.
  at::Tensor (*forward)(const Tensors& inputs, Activations activations, Tensors* saved) = nullptr;
  /// It reads no bias, and the first weight only for the input's gradient.
  Tensors (*backward)(const Tensors& saved, const at::Tensor& gradient, Activations activations,
                      const std::vector<bool>& wanted) = nullptr;
};

/// Computes `bmm`. The result is contiguous.
struct BatchedProductKernel {
  Accepts accepts = nullptr;
  bool (*outruns_libtorch)(const at::Tensor& left, const at::Tensor& right) = nullptr;
  at::Tensor (*forward)(const at::Tensor& left, const at::Tensor& right) = nullptr;
};

/// Computes a frozen linear layer with its LoRA. Its inputs are the input and LoRA's `down` and `up`, if there is one.
struct FrozenLinearKernel {
  struct Output {
    at::Tensor value;
    /// This is the input after `down` and LoRA's scale. It comes to `backward` after the inputs.
    at::Tensor narrow;
  };

  Accepts accepts = nullptr;
  Output (*forward)(const Tensors& inputs, const FrozenLayer& layer, double lora_scale) = nullptr;
  /// The input's gradient is [rows, features].
  Tensors (*backward)(const Tensors& saved, const at::Tensor& gradient, const FrozenLayer& layer, double lora_scale,
                      const std::vector<bool>& wanted) = nullptr;
};

/// Computes `activation(gate) * value`. Its inputs are those two tensors.
struct GateKernel {
  Accepts accepts = nullptr;
  at::Tensor (*forward)(const Tensors& inputs, Activation activation) = nullptr;
  Tensors (*backward)(const Tensors& inputs, const at::Tensor& gradient, Activation activation) = nullptr;
};

/// Applies rotary embeddings. The backward pass is the same function with a `direction` of -1.
struct RotaryKernel {
  Accepts accepts = nullptr;
  at::Tensor (*forward)(const at::Tensor& tokens, const Rotation& rotation, float direction) = nullptr;
};

struct ActivationKernel {
  Accepts accepts = nullptr;
  at::Tensor (*forward)(const at::Tensor& input, Activation activation) = nullptr;
  at::Tensor (*backward)(const at::Tensor& input, const at::Tensor& gradient, Activation activation) = nullptr;
  /// The activation is ReLU or tanh, whose derivatives follow from their outputs.
  at::Tensor (*backward_from_output)(const at::Tensor& output, const at::Tensor& gradient,
                                     Activation activation) = nullptr;
};

/// Computes `activation(input + bias)`, for a device on which LibTorch does the GEMM before it.
struct BiasActivationKernel {
  Accepts accepts = nullptr;
  at::Tensor (*forward)(const Tensors& inputs, Activation activation) = nullptr;
  Tensors (*backward)(const Tensors& inputs, const at::Tensor& gradient, Activation activation,
                      const std::vector<bool>& wanted) = nullptr;
};

/// Defines one dropout mask on any device.
struct DeviceDropout {
  DropoutMask mask{};
  /// On an accelerator, this int64 scalar replaces the mask's seed, unless nothing is dropped. It is drawn there, so
  /// that each replay of a CUDA graph draws a new one.
  at::Tensor seed{};
};

/// Computes `dropout(input) + residual`, where the residual may be undefined. The backward pass is the same function.
struct DropoutKernel {
  Accepts accepts = nullptr;
  at::Tensor (*forward)(const at::Tensor& input, const at::Tensor& residual, const DeviceDropout& dropout,
                        at::ScalarType output_dtype) = nullptr;
};

/// Computes `norm(dropout(input) + residual)`. Its inputs are the input, the residual, the weight and the bias.
struct NormKernel {
  struct Settings {
    double epsilon;
    bool is_rms;
    DeviceDropout dropout;
  };

  Accepts accepts = nullptr;
  at::Tensor (*forward)(const Tensors& inputs, const Settings& settings) = nullptr;
  Tensors (*backward)(const Tensors& inputs, const at::Tensor& gradient, const Settings& settings,
                      const std::vector<bool>& wanted) = nullptr;
};

/// Computes attention over packed tokens. Its inputs are the queries, the keys, the values and the bias.
struct AttentionKernel {
  /// Holds what the device derives from the token layouts, which both passes need.
  class Plan {
   public:
    virtual ~Plan() = default;
    virtual at::Tensor forward(const Tensors& inputs, const DropoutMask& dropout) const = 0;
    virtual Tensors backward(const Tensors& inputs, const at::Tensor& gradient, const DropoutMask& dropout,
                             const std::vector<bool>& wanted) const = 0;
  };

  Accepts accepts = nullptr;
  /// Returns null if the kernel does not support these layouts.
  std::unique_ptr<const Plan> (*plan)(const AttentionOptions& options) = nullptr;
};

/// Computes `scaled_dot_product_attention`. Its inputs are the queries, the keys, the values and the bias. The bias has
/// a column for each key, and is contiguous if it requires a gradient.
struct AttentionByHeadKernel {
  struct Settings {
    double scale;
    bool is_causal;
    /// Otherwise the output has the queries' layout, as with LibTorch's flash kernel.
    bool gives_contiguous;
    DropoutMask dropout;
  };

  Accepts accepts = nullptr;
  bool (*outruns_libtorch)(const at::Tensor& query, const at::Tensor& key, double dropout) = nullptr;
  at::Tensor (*forward)(const Tensors& inputs, const Settings& settings) = nullptr;
  Tensors (*backward)(const Tensors& inputs, const at::Tensor& gradient, const Settings& settings,
                      const std::vector<bool>& wanted) = nullptr;
};

/// Computes a convolution with a 3 x 3 weight, a stride of 1 and one group. Its inputs are the images, the weight and
/// the bias.
struct ConvolutionKernel {
  struct Settings {
    at::DimVector input_shape;
    int64_t output_channels;
    /// This is 0, 1 or 2, on every side.
    int64_t padding;
    /// The output and the gradients get this layout.
    at::MemoryFormat layout;
  };
  /// Folds batch norm into a convolution that has a bias and needs no gradient. The scale applies before the bias.
  struct Epilogue {
    at::Tensor scale{};
    bool has_relu = false;
  };

  Accepts accepts = nullptr;
  bool (*outruns_libtorch)(const Settings& settings) = nullptr;
  at::Tensor (*forward)(const Tensors& inputs, const Settings& settings, const Epilogue& epilogue) = nullptr;
  at::Tensor (*input_gradient)(const at::Tensor& weight, const at::Tensor& gradient,
                               const Settings& settings) = nullptr;
  at::Tensor (*weight_gradient)(const at::Tensor& input, const at::Tensor& gradient,
                                const Settings& settings) = nullptr;
};

/// Computes batch norm of contiguous tensors. Its inputs are the input, the weight, the bias and a residual in the
/// input's dtype.
struct BatchNormKernel {
  struct Settings {
    double epsilon;
    bool uses_batch_statistics;
    bool has_relu;
  };
  struct Statistics {
    at::Tensor mean;
    at::Tensor variance;
  };
  struct Saved {
    at::Tensor input;
    at::Tensor weight;
    Statistics statistics;
    /// It is defined only after a ReLU.
    at::Tensor output;
  };

  Accepts accepts = nullptr;
  /// With `uses_batch_statistics` it writes the statistics, whose variance is biased. Otherwise it reads them.
  at::Tensor (*forward)(const Tensors& inputs, const Statistics& statistics, const Settings& settings) = nullptr;
  /// Moves the running statistics toward those of a batch with `count` values in each channel.
  void (*update)(const Statistics& running, const Statistics& batch, int64_t count, double momentum) = nullptr;
  Tensors (*backward)(const Saved& saved, const at::Tensor& gradient, const Settings& settings,
                      const std::vector<bool>& wanted) = nullptr;
};

/// Computes `max_pool2d`, with no dilation and no `ceil_mode`.
struct MaxPoolKernel {
  /// Each has the value for the height, and then that for the width.
  struct Settings {
    std::array<int64_t, 2> size;
    std::array<int64_t, 2> stride;
    std::array<int64_t, 2> padding;
  };

  Accepts accepts = nullptr;
  at::Tensor (*forward)(const at::Tensor& input, const Settings& settings) = nullptr;
  at::Tensor (*backward)(const at::Tensor& input, const at::Tensor& gradient, const Settings& settings) = nullptr;
};

/// Runs the recurrence of one layer of an LSTM, over contiguous tensors whose first dimension is the time.
struct LstmKernel {
  struct Sequence {
    /// This is [steps, rows, 4 * units]. It arrives holding the input's projection, and the forward pass leaves the
    /// activated gates in it.
    at::Tensor gates;
    /// The forward pass fills this with each step's cell state.
    at::Tensor cells;
    at::Tensor recurrent_weight;
    at::Tensor first_hidden;
    at::Tensor first_cell;
  };
  struct Gradients {
    at::Tensor projection;
    at::Tensor first_cell;
    /// This is no gradient, but the hidden state that each step read.
    at::Tensor hidden_inputs;
  };

  Accepts accepts = nullptr;
  /// Returns each step's hidden state, and after those the last cell state.
  at::Tensor (*forward)(const Sequence& sequence) = nullptr;
  Gradients (*backward)(const Sequence& sequence, const at::Tensor& gradient) = nullptr;
};

struct KeyValueCacheKernel {
  Accepts accepts = nullptr;
  std::unique_ptr<KeyValueCache::Store> (*make_store)(int64_t heads, const at::Tensor& key, const at::Tensor& value,
                                                      const TokenLayout& layout) = nullptr;
};

/// Computes the mean cross-entropy of [rows, classes] logits, and its gradient in the same pass.
struct CrossEntropyKernel {
  struct Targets {
    std::vector<int64_t> labels{};
    /// This many labels are not ignored.
    int64_t count = 0;
    int64_t ignored = 0;
    double smoothing = 0;
  };

  Accepts accepts = nullptr;
  /// Returns nothing if the labels are on another device, if one is out of range, or if all are ignored.
  std::optional<Targets> (*read_targets)(const at::Tensor& labels, int64_t classes,
                                         const CrossEntropyOptions& options) = nullptr;
  /// Returns the loss, and also stores its gradient in `gradient` unless that is null.
  at::Tensor (*forward)(const at::Tensor& logits, const Targets& targets, at::Tensor* gradient) = nullptr;
  /// Multiplies that gradient by the loss's own, in place, and returns it detached.
  at::Tensor (*backward)(const at::Tensor& gradient, const at::Tensor& loss_gradient) = nullptr;
};

/// Computes the cross-entropy of each row of [rows, columns] logits, without waiting for the device. A row whose label
/// is ignored gets a loss and a gradient of 0, and one whose label is out of range gets NaN.
struct CrossEntropyRowsKernel {
  Accepts accepts = nullptr;
  /// Returns float32 losses. The columns from `classes` on are padding. With `writes_gradient`, it overwrites the
  /// logits with the softmax minus the smoothed labels, and the padding with 0.
  at::Tensor (*forward)(const at::Tensor& logits, const at::Tensor& labels, int64_t classes, int64_t ignore_index,
                        double smoothing, bool writes_gradient) = nullptr;
  /// Returns the gradient of logits that have no padding, given that of each row's loss.
  at::Tensor (*backward)(const at::Tensor& logits, const at::Tensor& labels, int64_t ignore_index, double smoothing,
                         const at::Tensor& loss_gradients) = nullptr;
};

/// Computes an output layer and its mean cross-entropy. Its inputs are the rows, the weight and the bias.
struct LinearCrossEntropyKernel {
  Accepts accepts = nullptr;
  /// Every label is a valid class. Unless `gradients` is null, it gets an entry for each input, which is defined if the
  /// input requires a gradient.
  at::Tensor (*forward)(const Tensors& inputs, const at::Tensor& labels, double smoothing,
                        Tensors* gradients) = nullptr;
};

struct LinearTopKKernel {
  Accepts accepts = nullptr;
  TopK (*forward)(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options) = nullptr;
};

struct L2NormKernel {
  Accepts accepts = nullptr;
  std::vector<double> (*forward)(const Tensors& tensors) = nullptr;
};

/// Applies one optimizer step of Adam or AdamW, without AMSGrad, to dense tensors that share their parameter's layout.
struct AdamKernel {
  struct Settings {
    /// This counts the optimizer steps, including this one.
    int64_t step;
    double learning_rate;
    double beta1;
    double beta2;
    double epsilon;
    double weight_decay;
    /// This is true for AdamW.
    bool decouples_decay;
    /// The gradients are divided by this float32 scalar, unless it is undefined.
    at::Tensor grad_scale;
  };

  Accepts accepts = nullptr;
  void (*update)(const Tensors& parameters, const Tensors& gradients, const Tensors& exp_avgs,
                 const Tensors& exp_avg_sqs, const Settings& settings) = nullptr;
  /// Takes contiguous tensors, and the moments in the form that quantized_moments.h describes.
  void (*update_8bit)(const Tensors& parameters, const Tensors& gradients, const Tensors& exp_avgs,
                      const Tensors& exp_avg_sqs, const Tensors& scales, const Settings& settings) = nullptr;
};

struct OrthogonalizeKernel {
  Accepts accepts = nullptr;
  /// Takes contiguous matrices, and works in place.
  void (*run)(const Tensors& matrices, const NewtonSchulz& iteration) = nullptr;
};

/// Lists one device's kernels. An operation whose entry is left empty runs its plain form there.
struct DeviceKernels {
  /// This decides whether a backward kernel can read the gradient that autograd hands it.
  Accepts accepts_gradients = nullptr;
  LinearKernel linear{};
  MlpKernel mlp{};
  BatchedProductKernel batched_product{};
  FrozenLinearKernel frozen_linear{};
  ActivationKernel activation{};
  GateKernel gate{};
  RotaryKernel rotary{};
  BiasActivationKernel bias_activation{};
  DropoutKernel dropout{};
  NormKernel norm{};
  AttentionKernel attention{};
  AttentionByHeadKernel attention_by_head{};
  ConvolutionKernel convolution{};
  BatchNormKernel batch_norm{};
  MaxPoolKernel max_pool{};
  LstmKernel lstm{};
  KeyValueCacheKernel key_value_cache{};
  CrossEntropyKernel cross_entropy{};
  CrossEntropyRowsKernel cross_entropy_rows{};
  LinearCrossEntropyKernel linear_cross_entropy{};
  LinearTopKKernel linear_top_k{};
  L2NormKernel l2_norm{};
  AdamKernel adam{};
  OrthogonalizeKernel orthogonalize{};
  std::vector<Candidates> (*top_candidates)(const at::Tensor& logits, int64_t count, AdjustScores adjust) = nullptr;
};

/// Returns an empty table for a device without kernels.
const DeviceKernels& kernels_of(at::Device device);

/// Returns the kernel on the first tensor's device, or null if there is none or it does not accept the tensors.
template <class Kernel>
const Kernel* find_kernel(Kernel DeviceKernels::* entry, at::ArrayRef<at::Tensor> tensors) {
  if (tensors.empty() || !tensors.front().defined()) {
    return nullptr;
  }
  const Kernel& kernel = kernels_of(tensors.front().device()).*entry;
  return kernel.accepts != nullptr && kernel.accepts(tensors) ? &kernel : nullptr;
}

inline bool kernels_accept_gradient(const at::Tensor& gradient) {
  const Accepts accepts = kernels_of(gradient.device()).accepts_gradients;
  return accepts != nullptr && accepts(gradient);
}

}  // namespace stoker::fused
