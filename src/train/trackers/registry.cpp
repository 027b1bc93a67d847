#include "train/trackers/registry.h"

#include <algorithm>

#include <stoker/core/error.h>

#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "train/trackers/report.h"
#include "train/trackers/tensorboard.h"

namespace stoker {
namespace {

template <class BuiltIn>
std::shared_ptr<Tracker> make_if_output_dir(OptionReader& /*options*/, const TrainingArguments& args) {
  return args.output_dir.empty() ? nullptr : std::make_shared<BuiltIn>();
}

}  // namespace

TrackerRegistry& tracker_registry() {
  static TrackerRegistry registry("tracker", {{"tensorboard", make_if_output_dir<TensorBoardTracker>},
                                              {"html", make_if_output_dir<ReportTracker>}});
  return registry;
}

std::vector<std::string> tracker_names(const TrainingArguments& args) {
  std::vector<std::string> names = tracker_registry().names();
  std::vector<std::string> choices = names;
  choices.insert(choices.end(), {"all", "none"});
  std::vector<std::string> wanted;
  for (const std::string& given : args.report_to) {
    wanted.push_back(to_lower(trim(given)));
    if (std::ranges::count(choices, wanted.back(), to_lower) == 0) {
      if (wanted.back() == "mlflow") {
        throw ArgumentError("report_to has mlflow; link stoker::mlflow, and call stoker::mlflow::register_tracker()");
      }
      throw ArgumentError(unknown_name_message("report_to", given, choices));
    }
  }
  if (std::ranges::count(wanted, "all") == 0) {
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(wanted, to_lower(name)) == 0; });
  }
  return names;
}

}  // namespace stoker
