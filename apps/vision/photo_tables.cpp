#include "vision/photo_tables.h"

#include <filesystem>

#include <stoker/core/error.h>
#include <stoker/tabular/table.h>
#include <stoker/tabular/write_csv.h>

namespace app {
namespace {

/// The library's errors cannot name the program's flags, so those that mention `topic` get `hint`.
template <class E, class Action>
auto with_hint(std::string_view topic, const char* hint, const Action& action) {
  try {
    return action();
  } catch (const E& error) {
    const std::string message = error.what();
    throw E(message.find(topic) != std::string::npos ? message + " (" + hint + ")" : message);
  }
}

}  // namespace

void require_table_support() {}

stoker::vision::ImageList read_photo_table(const std::string& path, const VisionFlags& flags,
                                           const stoker::vision::ImageListOptions& given) {
  stoker::vision::ImageListOptions options = given;
  stoker::tabular::ReadOptions reading = flags.table.read_options(options.logger);
  reading.columns = {flags.image_column, flags.label_column};
  const stoker::tabular::Table table =
      with_hint<stoker::DataError>("no column", "--image_column and --label_column name the columns",
                                   [&] { return stoker::tabular::read_table(path, reading); });
  if (options.class_names.empty()) {
    options.class_names = table.distinct_labels(flags.label_column);
  }
  const std::filesystem::path root =
      flags.image_root.empty() ? std::filesystem::path(path).parent_path() : std::filesystem::path(flags.image_root);
  return with_hint<stoker::IoError>("no such file", "--image_root names the folder of the images", [&] {
    return stoker::vision::image_list(root, table.texts(flags.image_column),
                                      table.label_ids(flags.label_column, options.class_names), options);
  });
}

void write_photo_guesses(const PhotoGuesses& guesses, const VisionFlags& flags) {
  stoker::tabular::write_csv(
      flags.predictions, {{"image", guesses.files}, {"label", guesses.labels}, {"probability", guesses.probabilities}},
      {.for_spreadsheets = flags.for_spreadsheets});
}

}  // namespace app
