#pragma once

#include <functional>
#include <string>

#include <stoker/core/logger.h>

namespace stoker::hub {

/// Hands each message to `take`, on the thread that logs it.
Logger forwarding_logger(std::function<void(std::string)> take);

}  // namespace stoker::hub
