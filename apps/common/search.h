#pragma once

#include <functional>
#include <utility>

#include <stoker/train/search.h>

namespace stoker {
class FlagParser;
}  // namespace stoker

// A program searches without knowing it. When its `CommandLine` meets `--search`, that ends the program's first pass.
// `guarded` then runs the whole program again for each trial, and the `CommandLine` gives it that trial's flags.
namespace app {

struct SearchRequested : std::exception {
  explicit SearchRequested(stoker::SearchOptions options) : options(std::move(options)) {}

  stoker::SearchOptions options;
};

void run_search(const std::function<void()>& program, stoker::SearchOptions options);

/// Sets the flags of the trial under way. Returns false if there is none.
bool apply_trial(stoker::FlagParser& parser);
/// Lets the trial under way, if there is one, prune this Trainer's runs.
void join_trial(stoker::Trainer& trainer);

}  // namespace app
