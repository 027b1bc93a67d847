#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ATen/core/Generator.h>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Under the names of `transformers`. What is unset comes from the model's `generation_defaults`.
struct GenerationOptions {
  /// Counts the prompt, or a decoder's start token.
  std::optional<int64_t> max_length{};
  /// Wins over a `max_length` that is given beside it. With neither anywhere, it is 20.
  std::optional<int64_t> max_new_tokens{};
  std::optional<int64_t> num_beams{};
  std::optional<double> length_penalty{};
  std::optional<bool> early_stopping{};
  std::optional<bool> do_sample{};
  std::optional<double> temperature{};
  /// 0 keeps every token.
  std::optional<int64_t> top_k{};
  std::optional<double> top_p{};
  /// -1 lets no token end a row.
  std::optional<int64_t> eos_token_id{};
  /// Unset is the end token, or else 0.
  std::optional<int64_t> pad_token_id{};
  /// On the CPU. Unset samples with LibTorch's global generator.
  std::optional<at::Generator> generator{};
  /// The end token is barred until a row has this many new tokens.
  std::optional<int64_t> min_new_tokens{};
  /// No run of this many tokens occurs twice in a row's sequence.
  std::optional<int64_t> no_repeat_ngram_size{};
  /// Above 1, makes the tokens that a row holds less likely.
  std::optional<double> repetition_penalty{};
};

/// The generation of one batch, while it is under way. It holds the key-value cache.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Rows by vocabulary: the logits of each row's next token.
  virtual at::Tensor next_logits() = 0;
  /// Row `i` becomes what row `rows[i]` was, followed by `tokens[i]`. Rows may be repeated or dropped. Both are int64,
  /// on the CPU. It is called once between two calls of `next_logits`.
  virtual void advance(const at::Tensor& rows, const at::Tensor& tokens) = 0;
};

/// A second base for a module or a `Model` that can generate.
class Generative {
 public:
  virtual ~Generative() = default;

  /// Reads the batch's inputs, and starts with one row for each of its rows. It runs without gradients.
  virtual std::unique_ptr<Decoder> start_decoding(const Batch& batch) = 0;
  /// What each row holds before its first new token: a prompt without its padding, or a start token. `max_length` and
  /// the rules against repetition count these. Empty stands for one start token that the rules pass over.
  virtual std::vector<std::vector<int64_t>> start_tokens(const Batch& /*batch*/) const { return {}; }
  virtual GenerationOptions generation_defaults() const { return {}; }
};

struct Generated {
  /// Rows by the longest's length, on the CPU: the new tokens with their end token, and then `pad_token_id`.
  at::Tensor tokens{};
  /// Of each row, without the padding.
  at::Tensor lengths{};
  /// Each row's log-probability. Beam search divides it by the length to the power of `length_penalty`.
  at::Tensor scores{};
};

/// Greedy search, beam search or sampling. A row's result does not depend on the rows beside it.
/// A model that is also a module or a `Model` is in evaluation mode meanwhile.
Generated generate(Generative& model, const Batch& batch, const GenerationOptions& options = {});

}  // namespace stoker
