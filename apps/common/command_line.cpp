#include "common/command_line.h"

#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "common/search.h"
#include "common/search_file.h"
#include "core/messages/text.h"
#include "io/flags/flag_parser.h"

namespace app {

std::optional<stoker::TrainingArguments> CommandLine::parse(
    int argc, char** argv, const std::function<stoker::TrainingArguments()>& defaults) {
  add("--search", search_file_, "A JSON file of the flags to search over, with a run for each trial in output_dir.");
  parser_ = std::make_shared<stoker::FlagParser>(std::vector<std::string>(argv + 1, argv + argc), flags_);
  if (parser_->wants_help()) {
    fmt::print("{}\n\nUsage: {} [FLAGS]\n\nFlags:\n{}{}", fmt::join(stoker::wrap_words(description_, 80), "\n"),
               std::filesystem::path(argv[0]).filename().string(), parser_->own_help(), stoker::flags_help(defaults()));
    return std::nullopt;
  }
  if (!search_file_.empty() && !apply_trial(*parser_)) {
    for (const char* flag : {"--answers", "--gguf", "--predictions", "--recommendations"}) {
      if (was_given(flag)) {
        throw stoker::ArgumentError(fmt::format(
            "each trial of --search would overwrite {}; give that afterwards, with the best trial's model or flags",
            flag));
      }
    }
    stoker::SearchOptions options = read_search_file(search_file_, *parser_);
    options.args = arguments(defaults());
    throw SearchRequested(std::move(options));
  }
  return arguments(defaults());
}

stoker::TrainingArguments CommandLine::arguments(const stoker::TrainingArguments& defaults) const {
  stoker::TrainingArguments args = parser_->arguments(defaults);
  nlohmann::json own = args.program_arguments.json();
  own.erase("search");  // It is no setting of the run.
  args.program_arguments = stoker::JsonObject::from_json(std::move(own));
  return args;
}

bool CommandLine::was_given(const std::string& flag) const {
  return parser_->given().contains(flag.substr(2));
}

std::vector<std::string> CommandLine::given_flags() const {
  std::vector<std::string> flags;
  for (const stoker::ProgramFlag& flag : flags_) {
    if (flag.name != "--search" && was_given(flag.name)) {
      flags.push_back(flag.name);
    }
  }
  return flags;
}

}  // namespace app
