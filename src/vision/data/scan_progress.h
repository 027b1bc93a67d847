#pragma once

#include <cstdint>
#include <string_view>

#include <stoker/core/logger.h>

#include "runtime/stopwatch.h"

namespace stoker::vision {

/// Shows how far a pass over many files has come: as a bar on a terminal, and otherwise in a message now and then.
class ScanProgress {
 public:
  /// `doing` must outlive the object.
  ScanProgress(const Logger& logger, std::string_view doing);
  ScanProgress(const ScanProgress&) = delete;
  ScanProgress& operator=(const ScanProgress&) = delete;
  ~ScanProgress();

  void update(int64_t files, double share);

 private:
  const Logger* logger_;
  std::string_view doing_;
  bool is_terminal_;
  Stopwatch clock_;
  double last_shown_ = 0;
};

}  // namespace stoker::vision
