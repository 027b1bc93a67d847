#pragma once

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "support/basics.h"

namespace stoker::test {

/// This is SIGKILL, which Windows has no name for.
inline constexpr int kKill = 9;

struct ProcessResult {
  /// The exit status, or minus the signal that ended it.
  int status = 0;
  /// Standard output and standard error together.
  std::string output{};
};

/// One of the built programs, running in `folder` with no environment but `variables`, each as NAME=value.
/// It sees no GPU, unless they say otherwise.
class Process {
 public:
  Process(const std::string& program, std::vector<std::string> arguments, const std::string& folder,
          std::vector<std::string> variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// So far.
  std::string output() const { return read_bytes(scratch_ / "output"); }
  bool is_running() const;
  /// On Windows, any signal but `kKill` is sent as Ctrl-Break.
  void send(int signal) const;
  ProcessResult wait();

 private:
  /// `arguments` begins with the program's path.
  void start(std::vector<std::string> arguments, const std::string& folder, std::vector<std::string> variables);

  TempFolder scratch_;
  /// This is a process id, or a handle on Windows. It is 0 once the process has been waited for.
  intptr_t id_ = 0;
};

/// Returns the argument that makes stoker-tests run only the test that is running now.
std::string filter_for_this_test();

}  // namespace stoker::test
