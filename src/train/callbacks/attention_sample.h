#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/train/callbacks/attention.h>

#include "nn/layer_attention.h"

namespace stoker {

/// A batch's first sample, which knows its tokens and its padding, and cuts its maps out of a layer's attention.
class AttentionSample {
 public:
  AttentionSample(const Batch& batch, const AttentionCallbackOptions& options);

  /// One for each head, with the weights, the tokens and the head filled in.
  std::vector<AttentionMap> maps_of(const LayerAttention& attention) const;

 private:
  /// The positions that are drawn along one side.
  struct Side {
    std::vector<int64_t> positions;
    bool has_tokens = false;
    bool is_truncated = false;
  };

  Side side_of(int64_t length, const std::vector<int64_t>& mask, bool is_of_batch) const;
  std::vector<std::string> labels_of(const Side& side) const;

  const AttentionCallbackOptions* options_;
  int64_t num_samples_ = 0;
  // Each is empty where the batch lacks it.
  std::vector<int64_t> ids_;
  std::vector<int64_t> mask_;
};

}  // namespace stoker
