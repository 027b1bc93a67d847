#include "support/ranks.h"

#include <cstdlib>

#include <fmt/format.h>

#include "runtime/distributed/ranks.h"
#include "runtime/platform/sockets.h"

namespace stoker::test {
namespace {

int free_loopback_port() {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  platform::start_sockets();
  const platform::Socket probe = ::socket(AF_INET, SOCK_STREAM, 0);
  const bool found = ::bind(probe, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
                     ::getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size) == 0;
  platform::close_socket(probe);
  if (!found) {
    throw std::runtime_error("found no free port on loopback");
  }
  return ntohs(address.sin_port);
}

}  // namespace

std::vector<std::unique_ptr<Process>> start_ranks(int count, const std::string& program,
                                                  const std::vector<std::string>& arguments, const std::string& folder,
                                                  const std::vector<std::string>& variables) {
  const int port = free_loopback_port();
  std::vector<std::unique_ptr<Process>> ranks;
  for (int rank = 0; rank < count; ++rank) {
    std::vector<std::string> own = {fmt::format("RANK={}", rank),        fmt::format("LOCAL_RANK={}", rank),
                                    fmt::format("WORLD_SIZE={}", count), "MASTER_ADDR=127.0.0.1",
                                    fmt::format("MASTER_PORT={}", port), "OMP_NUM_THREADS=1"};
    own.insert(own.end(), variables.begin(), variables.end());
    ranks.push_back(std::make_unique<Process>(program, arguments, folder, own));
  }
  return ranks;
}

bool is_rank_of(int count, const JobOptions& options) {
  if (std::getenv("STOKER_TEST_IS_RANK") != nullptr) {
    return true;
  }
  std::vector<std::string> variables = options.variables;
  variables.emplace_back("STOKER_TEST_IS_RANK=1");
  const TempFolder folder;
  const auto ranks = start_ranks(count, "stoker-tests", {filter_for_this_test()}, folder.path(), variables);
  for (int rank = 0; rank < count; ++rank) {
    if (rank != options.lost_rank) {
      const ProcessResult result = ranks[static_cast<size_t>(rank)]->wait();
      EXPECT_TRUE(result.status == 0 && mentions(result.output, {"[  PASSED  ] 1 test."}))
          << "rank " << rank << " ended with " << result.status << ":\n"
          << result.output;
    }
  }
  return false;
}

::testing::AssertionResult is_same_on_all_ranks(const TensorDict& tensors) {
  const std::vector<SavedState> all = Ranks::launched().gather("comparing in a test", {.tensors = tensors});
  for (const SavedState& other : all) {
    if (const ::testing::AssertionResult same = are_close(other.tensors, all.front().tensors); !same) {
      return same;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace stoker::test
