#include <algorithm>
#include <cmath>
#include <utility>

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <torch/nn/module.h>

#include <stoker/core/error.h>
#include <stoker/eval/generation.h>
#include <stoker/nn/module_model.h>

#include "eval/generation/search.h"
#include "kernels/weight_casts.h"
#include "runtime/device/placement.h"
#include "runtime/scopes.h"

namespace stoker {
namespace {

/// Returns `model` as a non-owning `Model`, or null if it has no training and evaluation modes.
std::shared_ptr<Model> as_model(Generative& model) {
  const std::shared_ptr<void> no_owner;
  if (auto* own = dynamic_cast<Model*>(&model)) {
    return {no_owner, own};
  }
  auto* module = dynamic_cast<torch::nn::Module*>(&model);
  return module != nullptr ? detail::make_module_model({no_owner, module}, {}) : nullptr;
}

/// Under autocast, each weight is then cast for the first token only. `model` may be null.
WeightCasts weight_casts_of(const Model* model) {
  const at::DeviceType type = model != nullptr ? device_of(*model).type() : at::kCPU;
  return {model != nullptr ? model->named_parameters() : TensorDict(), type, autocast_dtype(type),
          WeightCasts::Keep::UntilPassEnds};
}

std::vector<RowSearch> start_searches(const Generative& model, const Batch& batch, const GenerationSettings& settings) {
  const int64_t rows = num_rows(batch);
  std::vector<std::vector<int64_t>> starts = model.start_tokens(batch);
  if (starts.empty()) {
    starts.assign(static_cast<size_t>(rows), {kIgnoreIndex});
  }
  if (std::ssize(starts) != rows) {
    throw ModelError(fmt::format("start_tokens gave {} rows for the batch {}", starts.size(), describe(batch)));
  }
  // Each row has its own random stream, so that its draws do not depend on when the others end.
  const at::Tensor seeds =
      settings.do_sample ? at::empty({rows}, at::kLong).random_(settings.generator) : at::zeros({rows}, at::kLong);
  std::vector<RowSearch> searches;
  searches.reserve(starts.size());
  for (size_t row = 0; row < starts.size(); ++row) {
    searches.emplace_back(settings, std::move(starts[row]),
                          static_cast<uint64_t>(seeds.const_data_ptr<int64_t>()[row]));
  }
  return searches;
}

void require_logits(const at::Tensor& logits, size_t rows, const GenerationSettings& settings) {
  if (!logits.defined() || !logits.is_floating_point() || logits.dim() != 2 ||
      std::cmp_not_equal(logits.size(0), rows) || logits.size(1) == 0) {
    throw ModelError(
        fmt::format("next_logits must give floats of {} rows by the vocabulary, but gave {}", rows, describe(logits)));
  }
  for (const int64_t id : settings.eos_token_ids) {
    if (id >= logits.size(1)) {
      throw ArgumentError(fmt::format("eos_token_id is {}, but the model has only {} tokens; give -1 for no end token",
                                      id, logits.size(1)));
    }
  }
}

std::vector<Candidates> next_candidates(Decoder& decoder, const std::vector<RowSearch>& searches,
                                        const GenerationSettings& settings) {
  std::vector<TokenRules> rules;
  for (const RowSearch& search : searches) {
    for (const Hypothesis& hypothesis : search.open()) {
      rules.push_back(search.rules_for(hypothesis));
    }
  }
  const at::Tensor logits = decoder.next_logits();
  require_logits(logits, rules.size(), settings);
  int64_t count = settings.num_beams == 1 ? 1 : settings.beam_candidates();
  if (settings.do_sample) {
    count = settings.top_k > 0 ? settings.top_k : logits.size(1);
  }
  return find_candidates(logits, rules,
                         {.count = std::min(count, logits.size(1)),
                          .repetition_penalty = static_cast<float>(settings.repetition_penalty),
                          .penalizes_logits = settings.num_beams == 1});
}

/// Adds a token to every open row. Returns false where none stays open.
bool take_step(Decoder& decoder, std::vector<RowSearch>& searches, const GenerationSettings& settings) {
  std::vector<Candidates> candidates = next_candidates(decoder, searches, settings);
  std::vector<int64_t> rows;
  std::vector<int64_t> tokens;
  size_t first = 0;
  for (size_t row = 0; row < searches.size(); ++row) {
    RowSearch& search = searches[row];
    const std::span<Candidates> own = std::span(candidates).subspan(first, search.open().size());
    if (own.empty()) {
      continue;
    }
    if (std::ranges::any_of(own, [](const Candidates& each) { return !each.empty() && std::isnan(each[0].score); })) {
      throw ModelError(
          fmt::format("cannot generate token {} of row {}, whose logits hold NaN or infinity; check the weights and "
                      "inputs, and prefer bf16 to fp16",
                      search.open().front().tokens.size() + 1, row));
    }
    search.step(own);
    for (const Hypothesis& hypothesis : search.open()) {
      rows.push_back(static_cast<int64_t>(first + hypothesis.parent));
      tokens.push_back(hypothesis.tokens.back());
    }
    first += own.size();
  }
  if (!rows.empty()) {
    decoder.advance(at::tensor(rows), at::tensor(tokens));
  }
  return !rows.empty();
}

Generated best_of_each(const std::vector<RowSearch>& searches, int64_t pad_token_id) {
  std::vector<int64_t> lengths;
  std::vector<float> scores;
  for (const RowSearch& search : searches) {
    lengths.push_back(std::ssize(search.best().tokens));
    scores.push_back(search.best().score);
  }
  const int64_t width = lengths.empty() ? 0 : std::ranges::max(lengths);
  const at::Tensor tokens = at::full({std::ssize(searches), width}, pad_token_id, at::kLong);
  auto* row = tokens.mutable_data_ptr<int64_t>();
  for (const RowSearch& search : searches) {
    std::ranges::copy(search.best().tokens, row);
    row += width;
  }
  return {.tokens = tokens, .lengths = at::tensor(lengths), .scores = at::tensor(scores)};
}

}  // namespace

Generated generate(Generative& model, const Batch& batch, const GenerationOptions& options) {
  const GenerationSettings settings(options, model.generation_defaults());
  const std::shared_ptr<Model> with_modes = as_model(model);
  const ScopeExit mode = with_modes ? evaluation_mode_scope(*with_modes) : ScopeExit({});
  const c10::NoGradGuard no_grad;
  WeightCasts casts = weight_casts_of(with_modes.get());
  const ScopeExit casting = casts.begin_pass();
  std::vector<RowSearch> searches = start_searches(model, batch, settings);
  if (!searches.empty()) {
    const std::unique_ptr<Decoder> decoder = model.start_decoding(batch);
    if (!decoder) {
      throw ModelError("start_decoding gave a null decoder");
    }
    while (take_step(*decoder, searches, settings)) {
    }
  }
  return best_of_each(searches, settings.pad_token_id);
}

}  // namespace stoker
