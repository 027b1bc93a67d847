#include "vision/data/scan_progress.h"

#include <string>

#include <fmt/format.h>

#include "io/progress_line.h"

namespace stoker::vision {

ScanProgress::ScanProgress(const Logger& logger, std::string_view doing)
    : logger_(&logger), doing_(doing), is_terminal_(redrawable_columns(stderr) > 0) {}

ScanProgress::~ScanProgress() {
  if (is_terminal_ && last_shown_ > 0) {
    erase_status_line();
  }
}

void ScanProgress::update(int64_t files, double share) {
  const double now = clock_.seconds();
  if (now - last_shown_ < (is_terminal_ ? 0.1 : 10) || !logger_->enabled(LogLevel::Info)) {
    return;
  }
  last_shown_ = now;
  const std::string text = fmt::format("{}: {} so far", doing_, files);
  is_terminal_ ? draw_progress_line(stderr, progress_bar(share) + text) : logger_->info(text);
}

}  // namespace stoker::vision
