#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/model_source.h>
#include <stoker/core/tensor_dict.h>
#include <stoker/data/collator.h>

namespace stoker::models {

struct EncodeOptions {
  /// Adds tokens such as BERT's [CLS] and [SEP].
  bool add_special_tokens = true;
  /// Truncates to the tokenizer's `model_max_length`, if it has one. The longer text of a pair is truncated first.
  bool truncation = false;
  /// Truncates to this many tokens, special ones included, whatever `truncation` says.
  std::optional<int64_t> max_length{};
  /// Takes text that spells a special token, such as "[SEP]", for plain text.
  bool split_special_tokens = false;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// Gives a range of bytes in a text. Python counts characters instead.
struct Offsets {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const Offsets&) const = default;
};

struct Encoding {
  std::vector<int64_t> ids{};
  /// Says which text of a pair each token belongs to.
  std::vector<int64_t> type_ids{};
  std::vector<std::string> tokens{};
  /// Says which word of its text each token belongs to. It is -1 for the special tokens that were added around the
  /// text.
  std::vector<int64_t> word_ids{};
  /// Says where each token stands in its text, or under `encode_words` in its word.
  std::vector<Offsets> offsets{};

  /// Returns "input_ids", "attention_mask" and "token_type_ids", each as a one-dimensional int64 tensor.
  Sample to_sample() const;
  /// Adds those fields to `sample` with a prefix, as "positive_" for the second text of a contrastive pair.
  void add_to(Sample& sample, std::string_view prefix) const;
  /// Adds "labels" for tagging: a word's first token gets the word's label, and every other token gets -100.
  Sample to_tagged_sample(std::span<const int64_t> word_labels) const;
};

/// An id is unset if the tokenizer has no such token.
struct SpecialIds {
  std::optional<int64_t> pad{};
  std::optional<int64_t> unk{};
  std::optional<int64_t> bos{};
  std::optional<int64_t> eos{};
  std::optional<int64_t> cls{};
  std::optional<int64_t> sep{};
  std::optional<int64_t> mask{};
};

struct TokenizerOptions {
  /// Finds a tokenizer that is named rather than in a folder.
  std::shared_ptr<ModelSource> source{};
};

struct VocabularyOptions {
  /// Words are added until there are this many tokens. All characters are kept, even if they exceed it.
  int64_t vocab_size = 8000;
};

/// Turns text into the token ids that `transformers` gives for the same files. It is immutable, so copies share one
/// vocabulary, and any number of threads may use it at once.
class Tokenizer {
 public:
  /// Reads from a folder or else by name. It takes tokenizer.json, T5's spiece.model, vocab.txt, or vocab.json with
  /// merges.txt, and the settings beside them. A part or option that is not supported is an `IoError` that names it.
  static Tokenizer from_pretrained(const std::string& folder_or_name, const TokenizerOptions& options = {});
  /// Trains a new T5-style tokenizer, for a model that is trained from scratch. Its tokens are the characters of
  /// `texts`, and the most frequent of the words that occur in at least three different texts.
  static Tokenizer from_texts(std::span<const std::string> texts, const VocabularyOptions& options = {});
  /// Writes files that `from_pretrained` and Python's `AutoTokenizer` read. Makes the folder if needed.
  void save_pretrained(const std::filesystem::path& folder) const;

  /// Text that is not UTF-8 is a `DataError`.
  Encoding encode(std::string_view text, const EncodeOptions& options = {}) const;
  Encoding encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options = {}) const;
  /// Encodes a text that is already cut into words, which `word_ids` then counts. Each is encoded as if after a space.
  Encoding encode_words(std::span<const std::string> words, const EncodeOptions& options = {}) const;
  /// Encodes a long text without holding all its ids. It passes `take` the ids of `encode` without special tokens, a
  /// few thousand at a time.
  void encode_in_chunks(std::string_view text, const std::function<void(std::span<const int64_t> ids)>& take) const;
  /// The result is always valid UTF-8. A character that the ids hold only part of becomes U+FFFD. Ids from `vocab_size`
  /// up, which a model with spare logits can generate, are left out.
  std::string decode(std::span<const int64_t> ids, const DecodeOptions& options = {}) const;
  /// `ids` has one dimension, and may be on any device.
  std::string decode(const at::Tensor& ids, const DecodeOptions& options = {}) const;

  /// Returns options for `pad_collator` that pad "input_ids" on the tokenizer's padding side, with the pad token or
  /// else the EOS token.
  PadOptions pad_options() const;

  std::optional<int64_t> token_to_id(std::string_view token) const;
  /// Throws an `ArgumentError` if no token has this id.
  const std::string& id_to_token(int64_t id) const;
  /// Returns one more than the largest id, added tokens included.
  int64_t vocab_size() const;
  const SpecialIds& special_ids() const;
  std::optional<int64_t> model_max_length() const;

  /// Returns the Jinja source of the chat template, which is empty if there is none. `ChatTemplate` runs it.
  std::string chat_template() const;
  /// Returns a copy with this template, which is saved with it.
  Tokenizer with_chat_template(const std::string& source) const;

 private:
  friend class PretrainedModel;
  friend struct TokenizerParts;
  struct Impl;

  explicit Tokenizer(std::shared_ptr<const Impl> impl);
  /// Returns the contents of the files that `save_pretrained` writes, by name.
  std::map<std::string, std::string> files() const;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace stoker::models
