#include "hub/transfer_bar.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/messages/status_line.h"
#include "io/progress_line.h"

namespace stoker::hub {
namespace {

std::string format_bytes(double bytes) {
  if (bytes < 1e6) {
    return fmt::format("{:.1f} kB", bytes / 1e3);
  }
  return bytes < 1e9 ? fmt::format("{:.1f} MB", bytes / 1e6) : fmt::format("{:.2f} GB", bytes / 1e9);
}

}  // namespace

TransferBar::TransferBar(std::FILE* stream, std::string name, std::optional<uint64_t> total)
    : stream_(stream),
      name_(std::move(name)),
      total_(total.value_or(0)),
      is_terminal_(stream != nullptr && redrawable_columns(stream) > 0) {}

TransferBar::~TransferBar() {
  if (is_terminal_ && last_shown_) {
    keep_status_line();
  }
}

void TransferBar::update(uint64_t done) {
  if (stream_ == nullptr) {
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (!first_done_ || done < *first_done_) {
    first_done_ = done;
    started_ = now;
    last_shown_.reset();
  }
  const double seconds = std::chrono::duration<double>(now - started_).count();
  const bool shows_end = done == total_ && (is_terminal_ || last_shown_);
  if (!shows_end && seconds - last_shown_.value_or(0) < (is_terminal_ ? 0.1 : 10)) {
    return;
  }
  last_shown_ = seconds;
  std::string text = format_bytes(static_cast<double>(done));
  const double share = total_ > 0 ? std::min(1.0, static_cast<double>(done) / static_cast<double>(total_)) : 0;
  if (total_ > 0) {
    text =
        fmt::format("{:3}%  {} of {}", static_cast<int>(share * 100), text, format_bytes(static_cast<double>(total_)));
  }
  if (seconds >= 0.1) {
    text += fmt::format("  {}/s", format_bytes(static_cast<double>(done - *first_done_) / seconds));
  }
  text += "  " + name_;
  if (is_terminal_) {
    draw_progress_line(stream_, total_ > 0 ? progress_bar(share) + text : text);
  } else {
    std::fputs((text + "\n").c_str(), stream_);
    std::fflush(stream_);
  }
}

}  // namespace stoker::hub
