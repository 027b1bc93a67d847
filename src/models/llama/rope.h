#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <stoker/models/llama.h>

#include "kernels/rotary.h"
#include "runtime/device/device_constant.h"

namespace stoker::models {

/// Holds the entries of `rope_scaling`.
struct RopeScaling {
  enum class Type : uint8_t { Default, Linear, Dynamic, Yarn, Llama3 };

  /// Throws an `ArgumentError` for a type or an entry that is not supported.
  explicit RopeScaling(const LlamaConfig& config);

  Type type = Type::Default;
  double factor = 1;
  int64_t original_length;
  /// Frequencies that turn more often than `fast_turns` within the original length stay as they are. Those that turn
  /// less often than `slow_turns` are divided by the factor, and the rest are blended.
  double fast_turns = 32;
  double slow_turns = 1;
  bool truncates = true;
  /// YaRN lengthens the queries and the keys by this.
  double attention_factor = 1;
};

/// Returns the angle by which each pair of features turns from one position to the next, before any scaling.
at::Tensor plain_rope_frequencies(double base, int64_t head_size);
/// Dynamic scaling is not included.
at::Tensor scaled_rope_frequencies(const LlamaConfig& config);

/// Computes rotary position embeddings (RoPE).
class Rope {
 public:
  explicit Rope(const LlamaConfig& config);

  /// `positions` is [tokens].
  fused::Rotation rotation_at(const at::Tensor& positions) const;
  /// Includes what the scaling adds to `max_position_embeddings`.
  int64_t context_length() const;

 private:
  RopeScaling scaling_;
  int64_t head_size_;
  int64_t max_positions_;
  DeviceConstant frequencies_;
};

}  // namespace stoker::models
