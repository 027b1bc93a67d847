#include "support/process.h"

#include <algorithm>
#include <utility>

#include "project_paths.h"

namespace stoker::test {

Process::Process(const std::string& program, std::vector<std::string> arguments, const std::string& folder,
                 std::vector<std::string> variables) {
  arguments.insert(arguments.begin(), std::string(kProgramFolder) + "/" + program);
  if (std::ranges::none_of(variables,
                           [](const std::string& each) { return each.starts_with("CUDA_VISIBLE_DEVICES="); })) {
    variables.insert(variables.end(), {"CUDA_VISIBLE_DEVICES=-1", "STOKER_HIDE_MPS=1"});
  }
  start(std::move(arguments), folder, std::move(variables));
}

Process::~Process() {
  if (id_ != 0) {
    send(kKill);
    wait();
  }
}

std::string filter_for_this_test() {
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  return std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name();
}

}  // namespace stoker::test
