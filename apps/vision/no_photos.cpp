#include <stoker/core/error.h>

#include "vision/photos.h"

namespace app {

void run_on_photos(const VisionFlags& /*flags*/, const CommandLine& /*command_line*/) {
  throw stoker::ArgumentError(
      "this stoker-vision reads only IDX files, since it was built without stoker::vision or stoker::hub");
}

}  // namespace app
