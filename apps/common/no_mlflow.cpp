#include "common/optional_trackers.h"

void app::register_optional_trackers() {}
