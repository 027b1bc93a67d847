#include "eval/generation/search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <numeric>
#include <tuple>
#include <utility>

namespace stoker {
namespace {

/// Returns each token that would repeat an n-gram, because it has already followed the sequence's last `size - 1`
/// tokens.
std::vector<int64_t> tokens_that_repeat(std::span<const int64_t> sequence, size_t size) {
  std::vector<int64_t> tokens;
  for (size_t start = 0; start + size <= sequence.size(); ++start) {
    if (std::ranges::equal(sequence.subspan(start, size - 1), sequence.last(size - 1))) {
      tokens.push_back(sequence[start + size - 1]);
    }
  }
  return tokens;
}

Candidate draw_candidate(Candidates& candidates, const GenerationSettings& settings, Rng& rng) {
  const double highest = std::ranges::min(candidates, is_likelier).score;
  const auto weight = [&](const Candidate& each) { return std::exp((each.score - highest) / settings.temperature); };
  double total = std::transform_reduce(candidates.begin(), candidates.end(), 0.0, std::plus(), weight);
  auto first = candidates.begin();
  if (settings.top_p < 1) {  // A heap moves the likeliest few to its end without sorting the rest.
    const auto is_less_likely = [](const Candidate& one, const Candidate& other) { return is_likelier(other, one); };
    const double wanted = std::exchange(total, 0) * settings.top_p;
    std::ranges::make_heap(candidates, is_less_likely);
    for (first = candidates.end(); first != candidates.begin() && (total == 0 || total < wanted);) {
      std::pop_heap(candidates.begin(), first, is_less_likely);
      total += weight(*--first);
    }
  }
  double left = rng.uniform() * total;
  for (; first + 1 != candidates.end(); ++first) {
    left -= weight(*first);
    if (left < 0) {
      break;
    }
  }
  return *first;
}

struct Extension {
  size_t parent = 0;
  /// Its score is that of the whole hypothesis.
  Candidate next{};
};

std::vector<Extension> best_extensions(const std::vector<Hypothesis>& open, std::span<const Candidates> candidates,
                                       size_t count) {
  std::vector<Extension> all;
  for (size_t parent = 0; parent < open.size(); ++parent) {
    for (const Candidate& each : candidates[parent]) {
      all.push_back({.parent = parent, .next = {.token = each.token, .score = open[parent].score + each.score}});
    }
  }
  const auto end = all.begin() + static_cast<std::ptrdiff_t>(std::min(count, all.size()));
  std::ranges::partial_sort(
      all, end, {}, [](const Extension& each) { return std::tuple(-each.next.score, each.parent, each.next.token); });
  all.erase(end, all.end());
  return all;
}

}  // namespace

RowSearch::RowSearch(const GenerationSettings& settings, std::vector<int64_t> start_tokens, uint64_t seed)
    : settings_(&settings),
      start_tokens_(std::move(start_tokens)),
      budget_(settings.budget(std::ssize(start_tokens_))),
      rng_(seed) {}

TokenRules RowSearch::rules_for(const Hypothesis& hypothesis) const {
  TokenRules rules;
  if (settings_->no_repeat_ngram_size > 0 || settings_->repetition_penalty != 1) {
    std::vector<int64_t> sequence = start_tokens_;
    sequence.insert(sequence.end(), hypothesis.tokens.begin(), hypothesis.tokens.end());
    if (settings_->no_repeat_ngram_size > 0) {
      rules.banned = tokens_that_repeat(sequence, static_cast<size_t>(settings_->no_repeat_ngram_size));
    }
    if (settings_->repetition_penalty != 1) {
      std::ranges::sort(sequence);
      std::ranges::unique_copy(sequence, std::back_inserter(rules.penalized));
    }
  }
  if (std::ssize(hypothesis.tokens) < settings_->min_new_tokens) {
    std::ranges::copy(settings_->eos_token_ids, std::back_inserter(rules.banned));
  }
  return rules;
}

void RowSearch::step(std::span<Candidates> candidates) {
  if (std::ranges::all_of(candidates, &Candidates::empty)) {  // The rules bar every token, so the row ends here.
    keep_finished(std::exchange(open_, {}).front());
  } else if (settings_->num_beams == 1) {
    step_one(candidates.front());
  } else {
    step_beams(candidates);
  }
}

void RowSearch::step_one(Candidates& candidates) {
  const Candidate next = settings_->do_sample ? draw_candidate(candidates, *settings_, rng_) : candidates.front();
  Hypothesis& only = open_.front();
  only.tokens.push_back(next.token);
  only.score += next.score;
  if (is_complete(only)) {
    keep_finished(std::exchange(open_, {}).front());
  }
}

void RowSearch::step_beams(std::span<const Candidates> candidates) {
  const auto beams = static_cast<size_t>(settings_->num_beams);
  const std::vector<Hypothesis> parents = std::exchange(open_, {});
  const std::vector<Extension> extensions =
      best_extensions(parents, candidates, static_cast<size_t>(settings_->beam_candidates()));
  for (size_t rank = 0; rank < extensions.size() && open_.size() < beams; ++rank) {
    const auto& [parent, next] = extensions[rank];
    Hypothesis longer{.tokens = parents[parent].tokens, .score = next.score, .parent = parent};
    longer.tokens.push_back(next.token);
    if (!is_complete(longer)) {
      open_.push_back(std::move(longer));
    } else if (rank < beams) {
      keep_finished(std::move(longer));
    }
  }
  // This is the rule of `transformers`, which judges the best open beam at its present length.
  if (finished_.size() == beams && !open_.empty() &&
      (settings_->early_stopping || per_length(open_.front()) <= finished_.back().score)) {
    open_.clear();
  }
}

bool RowSearch::is_complete(const Hypothesis& hypothesis) const {
  return std::ranges::count(settings_->eos_token_ids, hypothesis.tokens.back()) > 0 ||
         std::ssize(hypothesis.tokens) >= budget_;
}

float RowSearch::per_length(const Hypothesis& hypothesis) const {
  if (settings_->num_beams == 1 || hypothesis.tokens.empty()) {
    return hypothesis.score;
  }
  const double divisor = std::pow(static_cast<double>(hypothesis.tokens.size()), settings_->length_penalty);
  return static_cast<float>(hypothesis.score / divisor);
}

void RowSearch::keep_finished(Hypothesis hypothesis) {
  hypothesis.score = per_length(hypothesis);
  const auto place = std::ranges::upper_bound(finished_, hypothesis.score, std::greater(), &Hypothesis::score);
  finished_.insert(place, std::move(hypothesis));
  if (std::ssize(finished_) > settings_->num_beams) {
    finished_.pop_back();
  }
}

}  // namespace stoker
