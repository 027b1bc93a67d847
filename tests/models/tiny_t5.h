#pragma once

#include <stoker/models/t5.h>

#include "models/tiny_models.h"

namespace stoker::test {

/// Its heads together are wider than the model, and its decoder is deeper than its encoder.
inline models::T5Config tiny_t5_config(bool is_version_1_1 = false) {
  return {.vocab_size = 20,
          .d_model = 8,
          .d_kv = 6,
          .d_ff = 12,
          .num_layers = 1,
          .num_decoder_layers = 2,
          .num_heads = 2,
          .relative_attention_num_buckets = 4,
          .relative_attention_max_distance = 6,
          .feed_forward_proj = is_version_1_1 ? "gated-gelu" : "relu",
          .tie_word_embeddings = !is_version_1_1};
}

inline models::T5 tiny_t5(bool is_version_1_1 = false) {
  return scrambled<models::T5>(tiny_t5_config(is_version_1_1));
}

/// `padded_tokens` with labels: one ignored within the first row, and two after the second.
inline Batch labelled_pairs() {
  Batch batch = padded_tokens();
  batch.set("labels", torch::tensor({{4, -100, 11, 1}, {8, 1, -100, -100}}));
  return batch;
}

inline at::Tensor t5_logits(models::T5 t5) {
  const c10::NoGradGuard no_grad;  // Or the kernel would depend on what is frozen.
  return t5->forward(labelled_pairs()).predictions;
}

}  // namespace stoker::test
