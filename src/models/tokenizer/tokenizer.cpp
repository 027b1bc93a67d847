#include <algorithm>

#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>
#include <stoker/io/text_file.h>
#include <stoker/models/tokenizer.h>

#include "core/messages/range.h"
#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "io/files/encoding.h"
#include "io/files/file.h"
#include "models/tokenizer/offsets.h"
#include "models/tokenizer/settings.h"
#include "models/tokenizer/special_tokens.h"
#include "models/tokenizer/t5_files.h"
#include "models/tokenizer/tokenizer_parts.h"

namespace stoker::models {
namespace {

using tokenization::Tokens;

/// In a pair, the shorter text keeps up to half of the room, and the longer takes the rest.
void truncate_texts(std::vector<Tokens>& texts, size_t room, bool from_left) {
  const auto cut = [&](Tokens& ids, size_t length) {
    const auto excess = static_cast<ptrdiff_t>(ids.size() - std::min(ids.size(), length));
    const auto first = from_left ? ids.begin() : ids.end() - excess;
    ids.erase(first, first + excess);
  };
  const size_t longer = texts.front().size() > texts.back().size() ? 0 : texts.size() - 1;
  if (texts.size() == 2) {
    cut(texts[1 - longer], room / 2);
    room -= texts[1 - longer].size();
  }
  cut(texts[longer], room);
}

size_t room_for_texts(const tokenization::Layout& layout, int64_t max_length, bool adds_special_tokens) {
  int64_t special = 0;
  for (const tokenization::Slot& slot : layout) {
    special += adds_special_tokens ? std::ssize(slot.special_ids) : 0;
  }
  if (max_length < std::max<int64_t>(special, 1)) {
    throw ArgumentError(
        fmt::format("max_length must be at least 1, and hold the {} special tokens, but is {}", special, max_length));
  }
  return static_cast<size_t>(max_length - special);
}

}  // namespace

void check_is_utf8(std::string_view text) {
  if (!is_utf8(text)) {
    const std::string mended = with_valid_utf8(text);
    const auto position = std::ranges::mismatch(text, mended).in1 - text.begin();
    throw DataError(
        fmt::format("cannot tokenize '{}': it is not UTF-8 near byte {}; convert it, or read it with read_text_file",
                    with_valid_utf8(shorten(mended)), position));
  }
}

struct Tokenizer::Impl {
  tokenization::Settings settings;
  TokenizerParts parts;
  SpecialIds special_ids;

  explicit Impl(tokenization::TokenizerFiles files) : settings(settle(files)) {
    parts.pipeline = std::make_shared<const tokenization::Pipeline>(
        tokenization::Part(files.document, tokenization::kDocumentName), read_added_tokens(files));
    special_ids = find_special_ids(files, pipeline().vocabulary());
    check_class(files);  // This comes after the pipeline, whose errors say more.
    make_self_contained(files, pipeline());
    parts.document = std::make_shared<const std::string>(dump_json(files.document) + '\n');
    parts.config = std::move(files.config);
  }

  const tokenization::Pipeline& pipeline() const { return *parts.pipeline; }

  const std::string& token(int64_t id) const {
    const std::string* found = pipeline().vocabulary().token(id);
    if (found == nullptr) {
      throw ArgumentError(fmt::format("no token has the id {}; the tokenizer's ids go from 0 to {}", id,
                                      pipeline().vocabulary().end_id() - 1));
    }
    return *found;
  }

  Tokens tokenize(std::string_view text, const EncodeOptions& options, bool adds_space = false) const {
    check_is_utf8(text);
    tokenization::TextBuffer input = tokenization::TextBuffer::of_input(text);
    if (adds_space) {
      input = tokenization::with_prefix(" ", input.view());
    }
    Tokens tokens =
        pipeline().tokenize(input.view(), [&](tokenization::Origin /*any*/) { return options.split_special_tokens; });
    trim_offsets(tokens, text, pipeline(), adds_space);
    return tokens;
  }

  Encoding post_process(std::vector<Tokens> texts, const EncodeOptions& options) const {
    const tokenization::Layout& layout =
        texts.size() == 1 ? pipeline().post_processor().single : pipeline().post_processor().pair;
    if (const auto limit = options.truncation && !options.max_length ? settings.model_max_length : options.max_length) {
      truncate_texts(texts, room_for_texts(layout, *limit, options.add_special_tokens), settings.truncates_left);
    }
    Encoding encoding;
    const auto add = [&](const tokenization::Token& own, int64_t type_id) {
      encoding.ids.push_back(own.id);
      encoding.type_ids.push_back(type_id);
      encoding.tokens.push_back(token(own.id));
      encoding.word_ids.push_back(own.word);
      encoding.offsets.push_back({own.origin.begin, own.origin.end});
    };
    for (const tokenization::Slot& slot : layout) {
      if (slot.text) {
        std::ranges::for_each(texts[*slot.text], [&](const tokenization::Token& own) { add(own, slot.type_id); });
      } else if (options.add_special_tokens) {
        std::ranges::for_each(slot.special_ids, [&](int64_t id) { add({.id = id, .word = -1}, slot.type_id); });
      }
    }
    return encoding;
  }
};

const TokenizerParts& TokenizerParts::of(const Tokenizer& tokenizer) {
  return tokenizer.impl_->parts;
}

std::string TokenizerParts::chat_template(std::string_view name) const {
  const tokenization::Part part(config, tokenization::kConfigName);
  if (!part["chat_template"].is_array()) {
    return part.find<std::string>("chat_template").value_or("");
  }
  for (const nlohmann::json& entry : part.list("chat_template")) {
    if (read_member<std::string>(entry, "name") == name) {
      return read_member<std::string>(entry, "template");
    }
  }
  return name == "default" ? "" : chat_template();
}

Sample Encoding::to_sample() const {
  return {{"input_ids", at::tensor(ids, at::kLong)},
          {"attention_mask", at::ones({std::ssize(ids)}, at::kLong)},
          {"token_type_ids", at::tensor(type_ids, at::kLong)}};
}

void Encoding::add_to(Sample& sample, std::string_view prefix) const {
  for (const auto& [name, field] : to_sample()) {
    sample.set(fmt::format("{}{}", prefix, name), field);
  }
}

Sample Encoding::to_tagged_sample(std::span<const int64_t> word_labels) const {
  std::vector<int64_t> labels(word_ids.size(), kIgnoreIndex);
  for (size_t i = 0; i < word_ids.size(); ++i) {
    if (word_ids[i] >= std::ssize(word_labels)) {
      throw DataError(
          fmt::format("there are {} labels, but the text has at least {} words", word_labels.size(), word_ids[i] + 1));
    }
    if (word_ids[i] >= 0 && (i == 0 || word_ids[i] != word_ids[i - 1])) {
      labels[i] = word_labels[static_cast<size_t>(word_ids[i])];
    }
  }
  Sample sample = to_sample();
  sample.set("labels", at::tensor(labels, at::kLong));
  return sample;
}

Tokenizer::Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

Tokenizer Tokenizer::from_pretrained(const std::string& folder_or_name, const TokenizerOptions& options) {
  try {
    return Tokenizer(
        std::make_shared<const Impl>(tokenization::read_tokenizer_files(folder_or_name, options.source.get())));
  } catch (const std::exception&) {
    rethrow_as<IoError>(fmt::format("cannot load the tokenizer of '{}'", folder_or_name));
  }
}

Tokenizer Tokenizer::from_texts(std::span<const std::string> texts, const VocabularyOptions& options) {
  Range::at_least(0).check("vocab_size", options.vocab_size);
  std::ranges::for_each(texts, check_is_utf8);
  return Tokenizer(std::make_shared<const Impl>(tokenization::learn_t5_files(texts, options.vocab_size)));
}

std::map<std::string, std::string> Tokenizer::files() const {
  const TokenizerParts& parts = impl_->parts;
  std::map<std::string, std::string> files = {{tokenization::kDocumentFile, *parts.document},
                                              {tokenization::kConfigFile, dump_json(parts.config, 2) + '\n'}};
  if (parts.config.value("chat_template", nlohmann::json()).is_string()) {
    files[tokenization::kChatTemplateFile] = chat_template();
  }
  return files;
}

void Tokenizer::save_pretrained(const std::filesystem::path& folder) const {
  const std::map<std::string, std::string> own = files();
  for (const auto& [name, contents] : own) {
    write_text_file(folder / name, contents);
  }
  if (!own.contains(tokenization::kChatTemplateFile)) {
    remove_tree(folder / tokenization::kChatTemplateFile);  // An earlier tokenizer's would be taken for this one's.
  }
}

Encoding Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return impl_->post_process({impl_->tokenize(text, options)}, options);
}

Encoding Tokenizer::encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options) const {
  return impl_->post_process({impl_->tokenize(first, options), impl_->tokenize(second, options)}, options);
}

Encoding Tokenizer::encode_words(std::span<const std::string> words, const EncodeOptions& options) const {
  std::vector<Tokens> texts(1);
  for (int64_t index = 0; const std::string& word : words) {
    const bool adds_space = impl_->pipeline().needs_prefix_space() && !word.starts_with(' ');
    for (const tokenization::Token& token : impl_->tokenize(word, options, adds_space)) {
      texts[0].push_back({token.id, token.origin, index});
    }
    ++index;
  }
  return impl_->post_process(std::move(texts), options);
}

void Tokenizer::encode_in_chunks(std::string_view text,
                                 const std::function<void(std::span<const int64_t> ids)>& take) const {
  check_is_utf8(text);
  impl_->pipeline().tokenize_in_chunks(text, take);
}

std::string Tokenizer::decode(std::span<const int64_t> ids, const DecodeOptions& options) const {
  const auto& added = impl_->pipeline().added_tokens();
  tokenization::Strings tokens;
  for (const int64_t id : ids) {
    const auto found = added.find(id);
    const bool is_skipped = options.skip_special_tokens && found != added.end() && found->second.special;
    if (!is_skipped && id < vocab_size()) {
      tokens.emplace_back(impl_->token(id));
    }
  }
  impl_->pipeline().decoder()(tokens);
  const std::string text = fmt::to_string(fmt::join(tokens, ""));
  return impl_->settings.closes_up_spaces ? tokenization::close_up_spaces(text) : text;
}

std::string Tokenizer::decode(const at::Tensor& ids, const DecodeOptions& options) const {
  if (!ids.defined() || ids.dim() != 1 || !at::isIntegralType(ids.scalar_type(), /*includeBool=*/false)) {
    throw ArgumentError(fmt::format("decode takes one row of whole numbers, but was given {}", describe(ids)));
  }
  const at::Tensor row = ids.to(at::kCPU, at::kLong).contiguous();
  return decode(std::span(row.const_data_ptr<int64_t>(), static_cast<size_t>(row.numel())), options);
}

PadOptions Tokenizer::pad_options() const {
  const int64_t pad = special_ids().pad.value_or(special_ids().eos.value_or(0));
  return {.pad_values = {{"input_ids", static_cast<double>(pad)}},
          .padding_side = impl_->settings.pads_left ? PaddingSide::Left : PaddingSide::Right};
}

std::optional<int64_t> Tokenizer::token_to_id(std::string_view token) const {
  return impl_->pipeline().vocabulary().find(token);
}

const std::string& Tokenizer::id_to_token(int64_t id) const {
  return impl_->token(id);
}

int64_t Tokenizer::vocab_size() const {
  return impl_->pipeline().vocabulary().end_id();
}

const SpecialIds& Tokenizer::special_ids() const {
  return impl_->special_ids;
}

std::optional<int64_t> Tokenizer::model_max_length() const {
  return impl_->settings.model_max_length;
}

std::string Tokenizer::chat_template() const {
  return impl_->parts.chat_template();
}

Tokenizer Tokenizer::with_chat_template(const std::string& source) const {
  const auto copy = std::make_shared<Impl>(*impl_);
  copy->parts.config["chat_template"] = source;
  return Tokenizer(copy);
}

}  // namespace stoker::models
