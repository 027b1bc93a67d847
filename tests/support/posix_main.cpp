// With `--fork JOBS`, each test that needs no GPU runs in a fork of this process. That isolates it as ctest would, but
// LibTorch is loaded only once.

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <sys/wait.h>
#include <unistd.h>

#include "runtime/stopwatch.h"
#include "support/basics.h"

namespace stoker::test {
namespace {

constexpr unsigned kTimeoutSeconds = 600;
constexpr int kSkippedStatus = 77;

std::vector<std::string> tests_without_gpu() {
  const ::testing::UnitTest& all = *::testing::UnitTest::GetInstance();
  std::vector<std::string> names;
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const ::testing::TestSuite& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      names.push_back(std::string(suite.name()) + "." + suite.GetTestInfo(j)->name());
    }
  }
  std::erase_if(names, [](const std::string& name) { return name.starts_with("Gpu.") || name.ends_with("/gpu"); });
  return names;
}

/// It leaves through `exit`, so that a crash in a static destructor fails the test.
[[noreturn]] void run_in_child(const std::string& name, const std::string& log) {
  if (std::freopen(log.c_str(), "w", stdout) == nullptr || ::dup2(STDOUT_FILENO, STDERR_FILENO) < 0) {
    std::abort();
  }
  ::alarm(kTimeoutSeconds);
  GTEST_FLAG_SET(filter, name);
  const int status = RUN_ALL_TESTS();
  const bool has_passed = ::testing::UnitTest::GetInstance()->successful_test_count() == 1;
  std::exit(status != 0 || has_passed ? status : kSkippedStatus);  // NOLINT(concurrency-mt-unsafe)
}

class ForkRunner {
 public:
  int run(size_t jobs) {
    for (const std::string& name : tests_without_gpu()) {
      while (running_.size() >= jobs) {
        await_one();
      }
      start(name);
    }
    while (!running_.empty()) {
      await_one();
    }
    std::cout << passed_ << " tests passed, " << skipped_ << " were skipped, and " << failed_.size() << " failed\n";
    for (const std::string& name : failed_) {
      std::cout << "  " << name << '\n';
    }
    return failed_.empty() && passed_ > 0 ? 0 : 1;
  }

 private:
  struct Child {
    std::string name;
    std::string log;
    Stopwatch clock{};
  };

  void start(const std::string& name) {
    const Child child{name, logs_ / std::to_string(++started_)};
    std::cout.flush();
    const pid_t id = ::fork();
    if (id == 0) {
      run_in_child(child.name, child.log);
    }
    id > 0 ? static_cast<void>(running_.emplace(id, child)) : failed_.push_back(name + " (it could not be started)");
  }

  void await_one() {
    int status = 0;
    const auto finished = running_.extract(::wait(&status));
    if (finished.empty()) {
      return;
    }
    const Child& child = finished.mapped();
    if (status == 0) {
      ++passed_;
      std::cout << "passed in " << static_cast<int>(1000 * child.clock.seconds()) << " ms: " << child.name << '\n';
    } else if (WIFEXITED(status) && WEXITSTATUS(status) == kSkippedStatus) {
      ++skipped_;
      std::cout << "skipped: " << child.name << '\n';
    } else {
      failed_.push_back(child.name);
      std::cout << read_bytes(child.log) << "FAILED, with the wait status " << status << ": " << child.name << '\n';
    }
  }

  TempFolder logs_;
  std::map<pid_t, Child> running_;
  std::vector<std::string> failed_;
  int started_ = 0;
  int passed_ = 0;
  int skipped_ = 0;
};

}  // namespace
}  // namespace stoker::test

int main(int argc, char** argv) try {
  ::testing::InitGoogleMock(&argc, argv);
  if (argc == 3 && std::string(argv[1]) == "--fork") {
    return stoker::test::ForkRunner().run(std::max(std::stoul(argv[2]), 1UL));
  }
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
