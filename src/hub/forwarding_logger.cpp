#include "hub/forwarding_logger.h"

#include <memory>
#include <utility>

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

namespace stoker::hub {
namespace {

class ForwardingSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit ForwardingSink(std::function<void(std::string)> take) : take_(std::move(take)) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    take_({message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

 private:
  std::function<void(std::string)> take_;
};

}  // namespace

Logger forwarding_logger(std::function<void(std::string)> take) {
  return Logger(std::make_shared<spdlog::logger>("hub", std::make_shared<ForwardingSink>(std::move(take))));
}

}  // namespace stoker::hub
