#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker {

/// What changes one row's next-token scores.
struct TokenRules {
  /// Without repeats.
  std::vector<int64_t> penalized{};
  std::vector<int64_t> banned{};
};

struct CandidateOptions {
  int64_t count = 1;
  float repetition_penalty = 1;
  /// As in `transformers`, beam search penalises log-probabilities, and the other searches penalise logits.
  bool penalizes_logits = true;
};

struct Candidate {
  int64_t token = 0;
  /// Its log-probability, after any penalty.
  float score = 0;
};

/// The higher score, or else the lower token.
inline bool is_likelier(const Candidate& left, const Candidate& right) {
  return left.score > right.score || (left.score == right.score && left.token < right.token);
}

/// In the order of their tokens, with none that is impossible. Logits that are not usable give one NaN instead.
using Candidates = std::vector<Candidate>;

/// The likeliest next tokens of each row of `logits`. On an accelerator it waits once.
std::vector<Candidates> find_candidates(const at::Tensor& logits, const std::vector<TokenRules>& rules,
                                        const CandidateOptions& options);

}  // namespace stoker
