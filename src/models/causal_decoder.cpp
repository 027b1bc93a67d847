#include "models/causal_decoder.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "runtime/device/host_copies.h"
#include "runtime/device/transfer.h"

namespace stoker::models {
namespace {

class CausalDecoder final : public Decoder {
 public:
  CausalDecoder(CausalStep step, const Batch& batch, int64_t context)
      : step_(std::move(step)), rows_(read_prompts(batch)), device_(batch["input_ids"].device()), context_(context) {}

  at::Tensor next_logits() override {
    const c10::NoGradGuard no_grad;
    return step_(last_columns(caches_.empty() ? std::min(longest(), context_) : 1), caches_);
  }

  void advance(const at::Tensor& rows, const at::Tensor& tokens) override {
    const auto sources = rows.accessor<int64_t, 1>();
    const auto next = tokens.accessor<int64_t, 1>();
    bool moves_rows = rows.size(0) != std::ssize(rows_);
    TokenRows longer;
    for (int64_t i = 0; i < rows.size(0); ++i) {
      longer.emplace_back(rows_.at(static_cast<size_t>(sources[i]))).push_back(next[i]);
      moves_rows = moves_rows || sources[i] != i;
    }
    rows_ = std::move(longer);
    if (longest() > context_) {
      caches_.clear();  // The context slides, which gives each token another position.
    } else if (moves_rows) {
      const at::Tensor places = upload(rows, device_, at::kLong);
      for (fused::KeyValueCache& cache : caches_) {
        cache.select(places);
      }
    }
  }

 private:
  int64_t longest() const {
    int64_t length = 0;
    for (const std::vector<int64_t>& row : rows_) {
      length = std::max<int64_t>(length, std::ssize(row));
    }
    return length;
  }

  /// The rows are padded on the left, so that every row ends in the last column.
  TokenInputs last_columns(int64_t width) const {
    const at::Tensor fields = at::zeros({3, std::ssize(rows_), width}, at::kLong);
    auto values = fields.accessor<int64_t, 3>();
    bool has_padding = false;
    for (int64_t i = 0; i < std::ssize(rows_); ++i) {
      const std::vector<int64_t>& row = rows_[static_cast<size_t>(i)];
      const int64_t seen = std::min<int64_t>(std::ssize(row), context_);
      for (int64_t back = 1; back <= std::min(seen, width); ++back) {
        values[0][i][width - back] = *(row.end() - back);
        values[1][i][width - back] = 1;
        values[2][i][width - back] = seen - back;
      }
      has_padding = has_padding || seen < width;
    }
    const at::Tensor sent = upload({{"fields", fields}}, device_, /*through_pinned_memory=*/true)["fields"];
    return {.ids = sent[0], .attention_mask = has_padding ? sent[1] : at::Tensor(), .positions = sent[2]};
  }

  CausalStep step_;
  TokenRows rows_;
  at::Device device_;
  int64_t context_;
  std::vector<fused::KeyValueCache> caches_;
};

}  // namespace

TokenRows read_prompts(const Batch& batch) {
  const TokenInputs inputs = read_token_inputs(batch, "generation", INT32_MAX);
  if (inputs.ids.is_floating_point()) {
    throw DataError(
        fmt::format("generation needs input_ids that are whole numbers, but they are {}", describe(inputs.ids)));
  }
  const auto on_host = [](const at::Tensor& field) {
    const at::Tensor copy = host_copy_of(field);
    return copy.defined() ? copy : field.cpu();
  };
  const at::Tensor ids = on_host(inputs.ids).to(at::kLong);
  const at::Tensor mask = inputs.attention_mask.defined() ? on_host(inputs.attention_mask).ne(0) : at::ones_like(ids);
  const at::Tensor both = at::stack({ids, mask.to(at::kLong)});
  const auto values = both.accessor<int64_t, 3>();
  TokenRows prompts;
  for (int64_t row = 0; row < both.size(1); ++row) {
    std::vector<int64_t>& prompt = prompts.emplace_back();
    for (int64_t column = 0; column < both.size(2); ++column) {
      if (values[1][row][column] != 0) {
        prompt.push_back(values[0][row][column]);
      }
    }
    if (prompt.empty()) {
      throw DataError(fmt::format("cannot generate from row {}, which is all padding; give it a token", row));
    }
  }
  return prompts;
}

std::unique_ptr<Decoder> causal_decoder(CausalStep step, const Batch& batch, int64_t context) {
  return std::make_unique<CausalDecoder>(std::move(step), batch, context);
}

}  // namespace stoker::models
