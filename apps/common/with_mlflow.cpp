#include <stoker/mlflow/tracker.h>

#include "common/optional_trackers.h"

void app::register_optional_trackers() {
  stoker::mlflow::register_tracker();
}
