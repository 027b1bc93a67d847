#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "support/testing.h"

namespace stoker::test {

using Tokens = std::vector<int64_t>;

/// A generative model with no weights: its logits are a function of a row's "source" and of its new tokens.
class ToyGenerative : public Generative {
 public:
  using Logits = std::function<at::Tensor(int64_t source, const Tokens& tokens)>;
  explicit ToyGenerative(Logits logits) : logits_(std::move(logits)) {}

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) override;
  GenerationOptions generation_defaults() const override { return defaults; }

  GenerationOptions defaults;
  /// Where the logits are sent.
  at::Device device = at::kCPU;
  /// What it was asked for so far.
  std::vector<int64_t> rows_of_steps;
  std::vector<std::string> fields_seen;

 private:
  class Steps;

  Logits logits_;
};

/// Logits that look random, and are always the same for the same row.
ToyGenerative::Logits scrambled_logits(int64_t vocabulary);
/// Over 10 tokens: source `i` all but surely says `scripts[i]`, and then repeats its last token.
ToyGenerative::Logits scripted_logits(std::vector<Tokens> scripts);

inline Batch sources(const Tokens& ids) {
  return {{"source", at::tensor(ids)}};
}

inline at::Generator seeded_generator(uint64_t seed) {
  Rng rng(seed);
  return make_generator(rng);
}

/// Without the padding.
Tokens row_of(const Generated& generated, int64_t row);

}  // namespace stoker::test
