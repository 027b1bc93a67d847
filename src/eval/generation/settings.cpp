#include "eval/generation/settings.h"

#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"

namespace stoker {
namespace {

template <class Number>
void take_checked(Number& setting, const std::optional<Number>& option, std::string_view name, const Range& range) {
  if (option) {
    setting = range.check(name, *option);
  }
}

}  // namespace

GenerationOptions with_fallback(GenerationOptions first, const GenerationOptions& second) {
  const auto fill = [&](auto... fields) { ((first.*fields = first.*fields ? first.*fields : second.*fields), ...); };
  using Options = GenerationOptions;
  if (!first.max_length && !first.max_new_tokens) {
    fill(&Options::max_length, &Options::max_new_tokens);
  }
  if (!first.eos_token_id && first.other_eos_token_ids.empty()) {
    first.eos_token_id = second.eos_token_id;
    first.other_eos_token_ids = second.other_eos_token_ids;
  }
  fill(&Options::num_beams, &Options::length_penalty, &Options::early_stopping, &Options::do_sample,
       &Options::temperature, &Options::top_k, &Options::top_p, &Options::pad_token_id, &Options::generator,
       &Options::min_new_tokens, &Options::no_repeat_ngram_size, &Options::repetition_penalty);
  return first;
}

GenerationSettings::GenerationSettings(const GenerationOptions& given, const GenerationOptions& model_defaults) {
  const GenerationOptions options = with_fallback(given, model_defaults);
  take_checked(max_new_tokens, options.max_new_tokens, "max_new_tokens", Range::at_least(1));
  if (options.max_length && !options.max_new_tokens) {
    max_length = Range::at_least(1).check("max_length", *options.max_length);
  }
  take_checked(min_new_tokens, options.min_new_tokens, "min_new_tokens", Range::at_least(0));
  take_checked(num_beams, options.num_beams, "num_beams", Range::between(1, 1e4));
  take_checked(length_penalty, options.length_penalty, "length_penalty", Range());
  take_checked(no_repeat_ngram_size, options.no_repeat_ngram_size, "no_repeat_ngram_size", Range::at_least(0));
  take_checked(repetition_penalty, options.repetition_penalty, "repetition_penalty", Range::above(0));
  if (const int64_t first = Range::at_least(-1).check("eos_token_id", options.eos_token_id.value_or(-1)); first >= 0) {
    eos_token_ids.push_back(first);
  }
  for (const int64_t id : options.other_eos_token_ids) {
    eos_token_ids.push_back(Range::at_least(0).check("other_eos_token_ids", id));
  }
  pad_token_id = eos_token_ids.empty() ? 0 : eos_token_ids.front();
  take_checked(pad_token_id, options.pad_token_id, "pad_token_id", Range::at_least(0));
  early_stopping = options.early_stopping.value_or(false);
  do_sample = options.do_sample.value_or(false);
  if (!options.do_sample && (given.temperature || given.top_k || given.top_p)) {
    throw ArgumentError("temperature, top_k and top_p only apply to sampling; set do_sample, or leave them unset");
  }
  if (!do_sample) {
    return;
  }
  take_checked(temperature, options.temperature, "temperature", Range::above(0));
  take_checked(top_k, options.top_k, "top_k", Range::at_least(0));
  take_checked(top_p, options.top_p, "top_p", Range::between(0, 1));
  if (num_beams > 1) {
    throw ArgumentError(
        fmt::format("sampling follows one beam, but num_beams is {}; set it to 1, or do_sample to false", num_beams));
  }
  generator = options.generator;
  if (generator && (!generator->defined() || !generator->device().is_cpu())) {
    throw ArgumentError("sampling needs a generator on the CPU; make one with make_generator");
  }
}

int64_t GenerationSettings::budget(int64_t start_length) const {
  if (max_length && *max_length <= start_length) {
    throw ArgumentError(
        fmt::format("max_length is {}, which leaves no room after a prompt or start of {}; raise it, or set "
                    "max_new_tokens",
                    *max_length, start_length));
  }
  return max_length ? *max_length - start_length : max_new_tokens;
}

}  // namespace stoker
