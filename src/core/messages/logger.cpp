#include <utility>

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <stoker/core/logger.h>
#include <stoker/core/printable.h>

#include "core/messages/status_line.h"
#include "core/messages/text.h"

namespace stoker {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  switch (level) {
    case LogLevel::Debug:
      return spdlog::level::debug;
    case LogLevel::Warning:
      return spdlog::level::warn;
    case LogLevel::Error:
      return spdlog::level::err;
    case LogLevel::Critical:
      return spdlog::level::critical;
    case LogLevel::Passive:
    case LogLevel::Info:
      break;
  }
  return spdlog::level::info;
}

/// Names every level but info, which most lines have. On a terminal it breaks long lines between words.
class MessageFormatter final : public spdlog::custom_flag_formatter {
 public:
  explicit MessageFormatter(bool wraps) : wraps_(wraps) {}

  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/, spdlog::memory_buf_t& out) override {
    std::string level;
    if (message.level != spdlog::level::info) {
      const spdlog::string_view_t name = spdlog::level::to_string_view(message.level);
      level = "[" + std::string(name.data(), name.size()) + "] ";
    }
    std::string text = level + std::string(message.payload.data(), message.payload.size());
    if (wraps_ && text.find('\n') == std::string::npos) {
      for (const std::string& line : wrap_words(std::exchange(text, {}), kLogColumns)) {
        text += (text.empty() ? "" : "\n           ") + line;
      }
    }
    message.color_range_start = out.size();
    message.color_range_end = out.size() + level.size();
    out.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<MessageFormatter>(wraps_); }

 private:
  bool wraps_;
};

std::shared_ptr<spdlog::logger> default_target(LogLevel threshold) {
  if (auto registered = spdlog::get("stoker")) {
    return registered;
  }
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<MessageFormatter>('*', spdlog::details::os::in_terminal(stderr)).set_pattern("[%T] %*");
  auto own = std::make_shared<spdlog::logger>("stoker", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  own->set_formatter(std::move(formatter));
  own->set_level(to_spdlog(threshold));
  return own;
}

}  // namespace

Logger::Logger(std::shared_ptr<spdlog::logger> target, LogLevel threshold)
    : target_(target ? std::move(target) : default_target(threshold)), threshold_(threshold) {}

bool Logger::enabled(LogLevel level) const {
  return level >= threshold_ && target_->should_log(to_spdlog(level));
}

void Logger::log(LogLevel level, std::string_view message) const {
  if (enabled(level)) {
    erase_status_line();
    const std::string text = printable(message);
    target_->log(to_spdlog(level), spdlog::string_view_t(text.data(), text.size()));
  }
}

}  // namespace stoker
