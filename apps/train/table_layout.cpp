#include "train/table_layout.h"

#include <stoker/core/json_object.h>
#include <stoker/io/text_file.h>

namespace app {

TableLayout TableLayout::initial(const TrainFlags& flags) {
  using Names = std::vector<std::string>;
  TableLayout layout{.input_columns = flags.input_columns, .label_columns = flags.label_columns};
  const std::filesystem::path model = flags.model;
  const std::filesystem::path file = model.parent_path() / kFileName;
  if (std::error_code absent; model.filename() == kTrainedModel && std::filesystem::exists(file, absent)) {
    const stoker::JsonObject saved = stoker::JsonObject::parse(stoker::read_text_file(file));
    layout.input_columns = layout.input_columns.empty() ? saved.get<Names>("input_columns") : layout.input_columns;
    layout.label_columns = layout.label_columns.empty() ? saved.get<Names>("label_columns") : layout.label_columns;
    layout.class_names = saved.get<Names>("class_names");
  }
  return layout;
}

void TableLayout::save(const std::filesystem::path& folder) const {
  const stoker::JsonObject saved{
      {"input_columns", input_columns}, {"label_columns", label_columns}, {"class_names", class_names}};
  stoker::write_text_file(folder / kFileName, saved.dump());
}

}  // namespace app
