#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/process.h"
#include "support/testing.h"

namespace stoker::test {

/// The processes of one job on loopback, with the variables that torchrun would set and one thread each.
std::vector<std::unique_ptr<Process>> start_ranks(int count, const std::string& program,
                                                  const std::vector<std::string>& arguments, const std::string& folder,
                                                  const std::vector<std::string>& variables = {});

struct JobOptions {
  /// The one rank that is not expected to pass.
  std::optional<int> lost_rank{};
  std::vector<std::string> variables{};
};

/// Starts the present test again as `count` ranks, in a new folder, and expects each to pass. It returns true in those
/// processes, and false in the first, so a test begins with `if (!is_rank_of(2)) { return; }`.
bool is_rank_of(int count, const JobOptions& options = {});

/// Whether every rank has the same values.
::testing::AssertionResult is_same_on_all_ranks(const TensorDict& tensors);

}  // namespace stoker::test
