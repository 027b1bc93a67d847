#pragma once

#include <cstdint>

#include <stoker/models/t5.h>
#include <stoker/nn/linear.h>

namespace stoker::models {

enum class T5Side : uint8_t { Encoder, Decoder };

/// What T5 has in place of position embeddings: a learnt score for each head and each bucket of distances.
class T5PositionBias {
 public:
  /// Gives `owner` the embedding "relative_attention_bias".
  T5PositionBias(torch::nn::Module& owner, const T5Config& config, T5Side side);

  /// Heads by query by key.
  at::Tensor of_all(int64_t length);
  /// Heads by key, for the last query alone.
  at::Tensor of_last(int64_t length);

 private:
  /// Heads by offset, where an offset is a key's position less its query's, from `first` to `last`.
  at::Tensor of_offsets(int64_t first, int64_t last);

  Embedding scores_;
  int64_t max_distance_;
  T5Side side_;
};

}  // namespace stoker::models
