#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ATen/core/Generator.h>

#include <stoker/core/tensor_dict.h>

namespace stoker {

/// The options have the names that `transformers` uses. An unset option comes from the model's `generation_defaults`.
struct GenerationOptions {
  /// This limit includes the prompt, or a decoder's start token.
  std::optional<int64_t> max_length{};
  /// Overrides a `max_length` that is given with it. If neither is set anywhere, it is 20.
  std::optional<int64_t> max_new_tokens{};
  std::optional<int64_t> num_beams{};
  std::optional<double> length_penalty{};
  std::optional<bool> early_stopping{};
  std::optional<bool> do_sample{};
  std::optional<double> temperature{};
  /// 0 keeps every token.
  std::optional<int64_t> top_k{};
  std::optional<double> top_p{};
  /// With -1, no token ends a sequence.
  std::optional<int64_t> eos_token_id{};
  /// The default is the EOS token, or else 0.
  std::optional<int64_t> pad_token_id{};
  /// It must be a CPU generator. If it is unset, sampling uses LibTorch's global generator.
  std::optional<at::Generator> generator{};
  /// The EOS token is banned until a sequence has this many new tokens.
  std::optional<int64_t> min_new_tokens{};
  /// No n-gram of this size occurs twice in a sequence.
  std::optional<int64_t> no_repeat_ngram_size{};
  /// A value above 1 makes the tokens that are already in a sequence less likely.
  std::optional<double> repetition_penalty{};
  /// These end a sequence too, as a chat model's end of turn does. If either this or `eos_token_id` is given, the
  /// model's defaults for both are left out.
  std::vector<int64_t> other_eos_token_ids{};
};

/// Holds the state of one batch's generation, including the key-value (KV) cache.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Returns the logits of each row's next token, as [rows, vocabulary].
  virtual at::Tensor next_logits() = 0;
  /// Row `i` becomes what row `rows[i]` was, followed by `tokens[i]`. Rows may be repeated or dropped. Both are int64,
  /// on the CPU. It is called once between two calls of `next_logits`.
  virtual void advance(const at::Tensor& rows, const at::Tensor& tokens) = 0;
};

/// A module or a `Model` that can generate derives from this too.
class Generative {
 public:
  virtual ~Generative() = default;

  /// Reads the batch's inputs, and starts with one row for each of its rows. It runs without gradients.
  virtual std::unique_ptr<Decoder> start_decoding(const Batch& batch) = 0;
  /// Returns each row's tokens before its first new one: a prompt without its padding, or a start token. They count
  /// towards `max_length` and the repetition rules. An empty result means one start token, which the repetition rules
  /// ignore.
  virtual std::vector<std::vector<int64_t>> start_tokens(const Batch& /*batch*/) const { return {}; }
  virtual GenerationOptions generation_defaults() const { return {}; }
};

struct Generated {
  /// Holds the new tokens with their EOS token, padded with `pad_token_id`, as [rows, longest length] on the CPU.
  at::Tensor tokens{};
  /// Holds each row's length without the padding.
  at::Tensor lengths{};
  /// Holds each row's log-probability. Beam search divides it by the length to the power of `length_penalty`.
  at::Tensor scores{};
};

/// Runs greedy search, beam search or sampling. A row's result does not depend on the other rows. A model that is also
/// a module or a `Model` is in evaluation mode during the call.
Generated generate(Generative& model, const Batch& batch, const GenerationOptions& options = {});

}  // namespace stoker
