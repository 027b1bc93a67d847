#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

#include "support/testing.h"

namespace stoker::test {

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
  void send(int signal) const;
  ProcessResult wait();

 private:
  TempFolder scratch_;
  pid_t id_ = 0;
};

}  // namespace stoker::test
