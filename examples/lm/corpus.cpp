#include "lm/corpus.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>
#include <sstream>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>
#include <stoker/io/text_file.h>

#include "libtorch_headers_path.h"

namespace example {
namespace {

namespace fs = std::filesystem;

template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const auto bytes = static_cast<size_t>(std::max(1, std::countl_one(static_cast<unsigned char>(text.front()))));
    visit(text.substr(0, bytes));
    text.remove_prefix(std::min(bytes, text.size()));
  }
}

/// The same few preprocessor lines open and close every header, and would be most of what a small model learns.
std::string without_directives(const std::string& source) {
  std::istringstream lines(source);
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with('#') && !(line.empty() && (kept.empty() || kept.ends_with("\n\n")))) {
      kept += line + "\n";
    }
  }
  return kept;
}

class TrainingWindows final : public stoker::Dataset {
 public:
  TrainingWindows(at::Tensor ids, int64_t context) : ids_(std::move(ids)), context_(context) {}

  int64_t size() const override { return (ids_.size(0) - 1) / context_; }

  stoker::Samples fetch(const stoker::FetchRequest& request) const override {
    // One shift for the whole epoch, so that its windows do not overlap.
    const int64_t shift = request.rng(0).below(context_);
    std::vector<int64_t> starts;
    starts.reserve(request.indices.size());
    for (const int64_t index : request.indices) {
      starts.push_back(std::min((index * context_) + shift, ids_.size(0) - context_ - 1));
    }
    const at::Tensor positions = at::tensor(starts).unsqueeze(1).add(at::arange(context_));
    return stoker::Batch{{"input_ids", ids_.take(positions)}, {"shift_labels", ids_.take(positions.add(1))}};
  }

 private:
  at::Tensor ids_;
  int64_t context_;
};

}  // namespace

Corpus::Corpus(std::string_view text, std::optional<stoker::models::Tokenizer> tokenizer)
    : tokenizer_(std::move(tokenizer)) {
  ids_ = at::tensor(tokenizer_ ? tokenizer_->encode(text, {.add_special_tokens = false}).ids : number_characters(text));
  for (const char byte : text) {
    checksum_ = ((checksum_ * 257) + static_cast<unsigned char>(byte)) % 1'000'000'000'039;
  }
}

std::vector<int64_t> Corpus::number_characters(std::string_view text) {
  std::map<std::string_view, int64_t> id_of;
  for_each_character(text, [&](std::string_view character) { id_of.try_emplace(character); });
  for (auto& [character, id] : id_of) {
    id = std::ssize(vocabulary_);
    vocabulary_.emplace_back(character);
  }
  std::vector<int64_t> ids;
  for_each_character(text, [&](std::string_view character) { ids.push_back(id_of.at(character)); });
  return ids;
}

std::string Corpus::decode(const at::Tensor& ids) const {
  if (tokenizer_) {
    return tokenizer_->decode(ids.flatten());
  }
  std::string text;
  for (const at::Tensor& id : ids.flatten().unbind()) {
    text += vocabulary_.at(static_cast<size_t>(id.item<int64_t>()));
  }
  return text;
}

std::string libtorch_headers() {
  if (!fs::is_directory(kLibTorchHeaders)) {
    throw stoker::IoError(
        fmt::format("LibTorch's headers are no longer in '{}'; give a text with --text FILE", kLibTorchHeaders));
  }
  std::vector<fs::path> headers;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(kLibTorchHeaders)) {
    if (entry.path().extension() == ".h") {
      headers.push_back(entry.path());
    }
  }
  // In a fixed but mixed order, so that the last tenth is like the rest.
  std::ranges::sort(headers);
  stoker::Rng(0).shuffle(headers);
  std::string text;
  for (const fs::path& header : headers) {
    text += without_directives(stoker::read_text_file(header));
  }
  return text;
}

std::shared_ptr<stoker::Dataset> training_windows(const at::Tensor& ids, int64_t context) {
  return std::make_shared<TrainingWindows>(ids, context);
}

std::shared_ptr<stoker::Dataset> evaluation_windows(const at::Tensor& ids, int64_t context) {
  const int64_t padding = (context - ((ids.size(0) - 1) % context)) % context;
  const auto as_rows = [&](const at::Tensor& tokens, int64_t filler) {
    return at::constant_pad_nd(tokens, {0, padding}, filler).view({-1, context});
  };
  return stoker::tensor_dataset({{"input_ids", as_rows(ids.slice(0, 0, -1), 0)},
                                 {"shift_labels", as_rows(ids.slice(0, 1), stoker::kIgnoreIndex)}});
}

}  // namespace example
