#pragma once

#include <cstdint>

#include <stoker/core/activation.h>

#include "kernels/cpu/simd/image_problems.h"
#include "kernels/dropout_mask.h"

// This header declares Stoker's float32 SIMD kernels. Each call runs on one thread, over memory that the caller has
// checked. The other headers of this folder define them, and are compiled once for each instruction set.
namespace stoker::simd {

template <class Value>
struct Strided {
  Value* data = nullptr;
  int64_t stride = 0;

  Value* operator[](int64_t row) const { return data + (row * stride); }
};
using Rows = Strided<const float>;
using OutputRows = Strided<float>;

/// One of the two strides must be 1.
struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  Matrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + (column * column_stride), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// Describes `result = activation(left * right + bias)`. An element's bits depend only on its own row and column.
struct GemmProblem {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Matrix left{};
  Matrix right{};
  OutputRows result{};
  const float* bias = nullptr;
  /// If this is set, the GEMM adds to the contents of `result`, and uses no bias.
  bool accumulates = false;
  Activation activation = Activation::None;
  /// This receives the activation's derivative, unless it is null.
  OutputRows slopes{};
};
inline constexpr int64_t kGemmScratch = int64_t{1} << 18;

/// Describes `result += left * panel`, where `pack_panel` has made the panel.
struct PanelProblem {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Rows left{};
  const float* panel = nullptr;
  OutputRows result{};
};

/// Describes the gradient of a linear layer's rows before its activation.
struct ActivatedRows {
  int64_t rows = 0;
  int64_t columns = 0;
  const float* given = nullptr;
  /// This is ReLU or tanh if `kept` is its output. Otherwise `kept` is the derivative itself, or null.
  Activation activation = Activation::None;
  const float* kept = nullptr;
  /// It may be `given`, and is not written if `kept` is null.
  float* result = nullptr;
  /// The kernel adds every row of the result to this, unless it is null.
  float* sums = nullptr;
};

/// Describes one row of `norm(dropout(input) + residual)`. `residual` and `bias` may be null.
struct NormRow {
  int64_t width = 0;
  int64_t index = 0;
  const float* input = nullptr;
  const float* residual = nullptr;
  DropoutMask dropout{};
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool is_rms = false;
};

/// The kernel accumulates into `weight` and `bias`.
struct NormGradients {
  float* sum = nullptr;
  float* weight = nullptr;
  float* bias = nullptr;
};

/// Describes one head's attention within one row of a batch.
struct Head {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t width = 0;
  Rows query{};
  Rows key{};
  Rows value{};
  float scale = 1;
  /// Query `i` sees the first `seen_by_first + i` keys.
  int64_t seen_by_first = 0;
  /// Of those it sees only the last `window`, unless this is 0.
  int64_t window = 0;
  /// The bias may be null.
  Rows bias{};
  DropoutMask dropout{};
  int64_t first_dropout_row = 0;
};

/// The kernel accumulates into `bias`, which may be null.
struct HeadGradients {
  OutputRows query{};
  OutputRows key{};
  OutputRows value{};
  OutputRows bias{};
  /// It accumulates into `key` and `value` too, which an earlier head of the same group has written.
  bool shares_keys = false;
};

struct CachedToken {
  const float* key = nullptr;
  const float* value = nullptr;
  /// This is the token's column in the bias.
  int64_t column = 0;
};

/// Describes one query's attention, in all heads, to tokens that may be anywhere in memory.
struct CachedQuery {
  int64_t heads = 0;
  /// This many neighbouring heads share one key and value.
  int64_t group = 1;
  int64_t width = 0;
  const float* query = nullptr;
  const CachedToken* tokens = nullptr;
  int64_t num_tokens = 0;
  float scale = 1;
  /// The bias has one row for each head. It may be null.
  Rows bias{};
};

/// Describes the rotary embedding of one token. Feature `i` of each head is paired with feature `i + half`.
struct RotaryRow {
  int64_t heads = 0;
  int64_t half = 0;
  const float* cosines = nullptr;
  const float* sines = nullptr;
  /// With -1 it rotates back.
  float direction = 1;
};

/// Describes `activation(gate) * value`.
struct GatedSpan {
  Activation activation = Activation::None;
  const float* gate = nullptr;
  const float* value = nullptr;
  int64_t count = 0;
};

struct LogitRow {
  const float* logits = nullptr;
  /// It may be `logits`.
  float* gradient = nullptr;
  int64_t classes = 0;
  int64_t label = 0;
  float smoothing = 0;
  /// If this is set, `gradient` gets that of the logits times the scale. Otherwise it is left as garbage.
  bool differentiates = false;
  float gradient_scale = 0;
};

/// Describes some units of an LSTM, in one row and at one time step.
struct LstmUnits {
  int64_t count = 0;
  /// The input, forget, cell and output gates lie this far apart.
  int64_t gate_stride = 0;
  const float* previous_cell = nullptr;
};

/// The kernel reads `output`, and turns `cell` from this step's gradient into that of the step before.
struct LstmGradients {
  const float* output = nullptr;
  float* cell = nullptr;
  float* gates = nullptr;
};

struct AdamStep {
  float gradient_scale = 1;
  /// The parameter times this is added to the gradient.
  float gradient_decay = 0;
  float parameter_scale = 1;
  float one_minus_beta1 = 0;
  float beta2 = 0;
  float one_minus_beta2 = 0;
  /// These two include the bias corrections.
  float step_size = 0;
  float spread_scale = 1;
  float epsilon = 0;
};

struct AdamTensors {
  float* parameter = nullptr;
  const float* gradient = nullptr;
  float* mean = nullptr;
  float* square = nullptr;
};

/// Describes up to `kMomentBlock` elements.
struct QuantizedAdamBlock {
  float* parameter = nullptr;
  const float* gradient = nullptr;
  int8_t* mean = nullptr;
  uint8_t* square = nullptr;
  float* scales = nullptr;
  /// This is the step's share of the dither.
  float dither = 0;
};

struct Kernels {
  const char* instruction_set;
  /// Threads that share a GEMM should split it at multiples of these.
  int64_t tile_rows;
  int64_t tile_columns;
  void (*gemm)(const GemmProblem& problem, float* scratch);
  /// Packs at most `tile_columns` columns, into `depth * tile_columns` floats.
  void (*pack_panel)(const Matrix& right, int64_t depth, int64_t columns, float* panel);
  void (*multiply_panel)(const PanelProblem& problem);

  /// `slopes` may be null.
  void (*activate)(Activation activation, const float* input, int64_t count, float* output, float* slopes);
  void (*activate_backward)(Activation activation, const float* input, const float* gradient, int64_t count,
                            float* output);
  /// The activation is ReLU or tanh.
  void (*activate_backward_from_output)(Activation activation, const float* output, const float* gradient,
                                        int64_t count, float* result);
  void (*through_activation)(const ActivatedRows& rows);
  void (*add)(const float* values, int64_t count, float* sums);
  void (*gate)(const GatedSpan& span, float* output);
  void (*gate_backward)(const GatedSpan& span, const float* gradient, float* of_gate, float* of_value);
  void (*rotate)(const RotaryRow& row, const float* input, float* output);
  /// `residual` may be null.
  void (*drop)(const DropoutMask& dropout, int64_t row, const float* input, const float* residual, int64_t count,
               float* output);
  void (*normalize)(const NormRow& row, float* output);
  void (*normalize_backward)(const NormRow& row, const float* gradient, const NormGradients& gradients);

  int64_t (*attention_scratch)(int64_t keys, int64_t width);
  void (*attend)(const Head& head, const OutputRows& output, float* scratch);
  void (*attend_backward)(const Head& head, const Rows& gradient, const HeadGradients& gradients, float* scratch);
  /// `scratch` must hold `heads * (num_tokens + kMostLanes)` floats.
  void (*attend_cached)(const CachedQuery& query, float* output, float* scratch);

  int64_t (*convolution_scratch)(const Images& input, const ConvolutionPart& part);
  void (*convolve)(const Convolution& convolution, const ConvolutionPart& part, float* scratch);
  void (*convolve_backward)(const WeightGradient& problem, const ConvolutionPart& part, float* scratch);
  ChannelMoments (*channel_moments)(const Channel& channel, Values input);
  void (*batch_norm)(const NormalizedChannel& channel, OutputValues output);
  ChannelSums (*batch_norm_backward)(const NormalizedChannel& channel, const ChannelGradients& gradients);
  int64_t (*pooling_scratch)(const Pooling& pooling);
  /// These two pool the channels of one image from `first_channel`, a multiple of `kMostLanes`, up to the next.
  void (*max_pool)(const Pooling& pooling, int64_t image, int64_t first_channel, const OutputImages& output,
                   float* scratch);
  void (*max_pool_backward)(const Pooling& pooling, int64_t image, int64_t first_channel, const Images& gradient,
                            const OutputImages& of_input, float* scratch);

  /// Activates the gates in place.
  void (*lstm_cell)(const LstmUnits& units, float* gates, float* cell, float* output);
  /// It also computes the step's `output` again.
  void (*lstm_cell_backward)(const LstmUnits& units, const float* gates, const float* cell,
                             const LstmGradients& gradients, float* output);

  float (*cross_entropy)(const LogitRow& row);
  /// Returns the first index from `start` whose value is above `threshold`, or `count` if there is none.
  int64_t (*find_above)(const float* values, int64_t start, int64_t count, float threshold);

  double (*sum_squares)(const float* values, int64_t count);
  void (*adam)(const AdamStep& step, const AdamTensors& tensors, int64_t count);
  void (*adam_8bit)(const AdamStep& step, const QuantizedAdamBlock& block, int64_t count);
};
inline constexpr int64_t kMostLanes = 16;

const Kernels& avx2_kernels();
const Kernels& avx512_kernels();

}  // namespace stoker::simd
