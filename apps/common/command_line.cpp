#include "common/command_line.h"

#include <algorithm>
#include <iostream>
#include <iterator>

#include <CLI/CLI.hpp>

#include <stoker/core/error.h>
#include <stoker/io/arguments.h>

#include "common/words.h"

namespace app {

CommandLine::CommandLine(const std::string& description) : app_(std::make_unique<CLI::App>(description)) {
  app_->allow_extras();  // The extras are training arguments, which Stoker parses itself.
  app_->option_defaults()->always_capture_default()->take_last();
}

CommandLine::~CommandLine() = default;

template <class T>
void CommandLine::add(const std::string& flag, T& value, const std::string& help) {
  app_->add_option(flag, value, help);
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::optional<bool>>) {
    switches_.push_back(flag);
  }
}

template void CommandLine::add(const std::string&, std::string&, const std::string&);
template void CommandLine::add(const std::string&, int64_t&, const std::string&);
template void CommandLine::add(const std::string&, bool&, const std::string&);
template void CommandLine::add(const std::string&, double&, const std::string&);
template void CommandLine::add(const std::string&, std::optional<int64_t>&, const std::string&);
template void CommandLine::add(const std::string&, std::optional<bool>&, const std::string&);
template void CommandLine::add(const std::string&, std::optional<double>&, const std::string&);

void CommandLine::add(const std::string& flag, std::vector<std::string>& items, const std::string& help) {
  const auto take = [&items](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      std::ranges::copy(split_at_commas(word), std::back_inserter(items));
    }
  };
  app_->add_option_function<std::vector<std::string>>(flag, take, help)->take_all();
}

std::optional<stoker::TrainingArguments> CommandLine::parse(int argc, char** argv,
                                                            const stoker::TrainingArguments& defaults) {
  return parse(argc, argv, [&] { return defaults; });
}

std::optional<stoker::TrainingArguments> CommandLine::parse(
    int argc, char** argv, const std::function<stoker::TrainingArguments()>& defaults) {
  // A switch without a value means true, as among the training arguments. CLI11 takes the words last first.
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    const bool is_bare =
        std::ranges::count(switches_, argv[i]) > 0 && (words.empty() || words.back().starts_with("--"));
    words.push_back(argv[i] + std::string(is_bare ? "=true" : ""));
  }
  try {
    app_->name(argv[0])->parse(words);
  } catch (const CLI::CallForHelp&) {
    std::cout << app_->help() << "\nTRAINING ARGUMENTS:\n" << stoker::flags_help(defaults());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw stoker::ArgumentError(error.what());
  }
  return arguments(defaults());
}

stoker::TrainingArguments CommandLine::arguments(const stoker::TrainingArguments& defaults) const {
  stoker::FlagOptions options;
  for (const CLI::Option* option : app_->get_options()) {
    options.program_flags.push_back(option->get_name());
  }
  return stoker::parse_flags(app_->remaining(), defaults, options);
}

bool CommandLine::was_given(const std::string& flag) const {
  return app_->count(flag) > 0;
}

std::vector<std::string> CommandLine::given_flags() const {
  std::vector<std::string> flags;
  for (const CLI::Option* option : app_->get_options()) {
    if (option->count() > 0 && option != app_->get_help_ptr()) {
      flags.push_back(option->get_name());
    }
  }
  return flags;
}

}  // namespace app
