#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include <stoker/eval/generation.h>

namespace stoker {

/// Returns `first`, with its unset options taken from `second`. The limits on length count as one setting, and
/// so do the end tokens.
GenerationOptions with_fallback(GenerationOptions first, const GenerationOptions& second);

/// Holds validated options, with nothing left unset.
struct GenerationSettings {
  GenerationSettings(const GenerationOptions& given, const GenerationOptions& model_defaults);

  /// Returns the limit on new tokens for a row that starts with `start_length` tokens.
  int64_t budget(int64_t start_length) const;

  /// Each beam can end in one way for each end token, so this many extensions always leave enough that go on.
  int64_t beam_candidates() const { return num_beams * (1 + std::max<int64_t>(std::ssize(eos_token_ids), 1)); }

  /// If this is set, it replaces `max_new_tokens`.
  std::optional<int64_t> max_length;
  int64_t max_new_tokens = 20;
  int64_t min_new_tokens = 0;
  int64_t num_beams = 1;
  double length_penalty = 1;
  bool early_stopping = false;
  bool do_sample = false;
  double temperature = 1;
  int64_t top_k = 50;
  double top_p = 1;
  int64_t no_repeat_ngram_size = 0;
  double repetition_penalty = 1;
  std::vector<int64_t> eos_token_ids;
  int64_t pad_token_id = 0;
  std::optional<at::Generator> generator;
};

}  // namespace stoker
