#pragma once

#include "vision/flags.h"

namespace app {

/// Trains, evaluates and predicts, as the flags ask.
void run_on_photos(const VisionFlags& flags, const CommandLine& command_line);

}  // namespace app
