#include <stoker/core/error.h>

#include "vision/photo_tables.h"

namespace app {
namespace {

constexpr const char* kNoTables =
    "this stoker-vision reads and writes no tables, since it was built without stoker::tabular";

}  // namespace

void require_table_support() {
  throw stoker::ArgumentError(kNoTables);
}

stoker::vision::ImageList read_photo_table(const std::string& /*path*/, const VisionFlags& /*flags*/,
                                           const stoker::vision::ImageListOptions& /*given*/) {
  throw stoker::ArgumentError(kNoTables);
}

void write_photo_guesses(const PhotoGuesses& /*guesses*/, const VisionFlags& /*flags*/) {
  throw stoker::ArgumentError(kNoTables);
}

}  // namespace app
