// stoker-report: puts many runs on one page.

#include <algorithm>
#include <string_view>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/train/comparison.h>

#include "common/program.h"
#include "common/words.h"

namespace {

constexpr const char* kHelp = R"(Compares runs on one offline page: their curves, results and settings.

Usage: stoker-report FOLDER... [FLAGS]

Each folder is a run's output_dir, or holds several, as a search's does.

Flags:
  --output text (default: comparison.html)
      The page to write.
  --metric text (default: the one that the runs watched, or eval_loss)
      The metric to rank the runs by.
  --greater_is_better true|false (default: the runs or the name decide)
      Whether the highest value is the best.
)";

struct Flags {
  std::vector<std::filesystem::path> folders;
  std::string output = "comparison.html";
  stoker::ComparisonOptions options;

  void set(const std::string& flag, const std::string& value) {
    if (flag == "--output") {
      output = value;
    } else if (flag == "--metric") {
      options.metric = value;
    } else if (flag == "--greater_is_better") {
      options.greater_is_better = stoker::JsonObject{{flag, value}}.get<bool>(flag);
    } else {
      throw stoker::ArgumentError(
          fmt::format("unknown flag '{}'; the flags are --output, --metric and --greater_is_better", flag));
    }
  }
};

Flags read_flags(const std::vector<std::string>& words) {
  Flags flags;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!word.starts_with('-')) {
      flags.folders.emplace_back(word);
    } else if (const size_t equals = word.find('='); equals != std::string::npos) {
      flags.set(word.substr(0, equals), word.substr(equals + 1));
    } else if (i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      flags.set(word, words[++i]);
    } else {
      flags.set(word, "true");
      if (word != "--greater_is_better") {
        throw stoker::ArgumentError(word + " needs a value");
      }
    }
  }
  if (flags.folders.empty()) {
    throw stoker::ArgumentError("give the output folders to compare, as in: stoker-report runs/a runs/b");
  }
  if (const std::string extension = app::extension_of(flags.output); extension != ".html" && extension != ".htm") {
    throw stoker::ArgumentError(fmt::format("--output must name an .html file, but is '{}'", flags.output));
  }
  return flags;
}

}  // namespace

int main(int argc, char** argv) {
  return app::guarded([&] {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
      fmt::print("{}", kHelp);
      return;
    }
    const Flags flags = read_flags(words);
    stoker::write_comparison(flags.folders, flags.output, flags.options);
    fmt::print("wrote {}\n", stoker::printable(flags.output));
  });
}
