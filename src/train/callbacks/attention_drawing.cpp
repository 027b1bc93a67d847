#include "train/callbacks/attention_drawing.h"

#include <array>
#include <set>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "io/files/file.h"

namespace stoker {
namespace {

constexpr size_t kMaxSplitFolders = 16;

/// A metric prefix may hold anything, slashes too.
std::string split_folder_name(std::string_view split) {
  std::string name;
  for (const char c : split.substr(0, 80)) {
    const bool is_plain =
        (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
    name += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return name;
}

bool is_heat_map_name(std::string name) {
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name == "layer--head-.svg" || name == "decoder-layer--head-.svg" || name == "cross-layer--head-.svg";
}

std::string heat_map_name(const AttentionMap& map) {
  const std::string kind =
      map.kind == AttentionKind::Self ? "" : attention_kind_names().at(static_cast<size_t>(map.kind)) + "-";
  return fmt::format("{}layer-{}-head-{}.svg", kind, map.layer, map.head);
}

}  // namespace

const std::vector<std::string>& attention_kind_names() {
  static const std::vector<std::string> names = {"self", "decoder", "cross"};
  return names;
}

std::string attention_layer_title(AttentionKind kind, int64_t layer) {
  constexpr std::array kTitles = {"Layer", "Decoder layer", "Cross-attention layer"};
  return fmt::format("{} {}", kTitles.at(static_cast<size_t>(kind)), layer);
}

HeatMap to_heat_map(const AttentionMap& map) {
  if (!map.weights.defined() ||
      map.weights.sizes() != at::IntArrayRef{std::ssize(map.query_tokens), std::ssize(map.key_tokens)}) {
    throw ArgumentError(fmt::format("an attention map of {} query tokens and {} key tokens cannot have the weights {}",
                                    map.query_tokens.size(), map.key_tokens.size(), describe(map.weights)));
  }
  const auto joined = [](std::initializer_list<std::string> parts) {
    std::string line;
    for (const std::string& part : parts) {
      line += line.empty() || part.empty() ? part : " \u00B7 " + part;
    }
    return line;
  };
  std::vector<std::string> notes = {
      joined({map.model_name, map.task_name, map.svd_rank ? fmt::format("SVD rank {}", *map.svd_rank) : ""}),
      joined({map.split.empty() ? "" : fmt::format("{}, step {}", map.split, map.step),
              map.is_truncated ? "the first tokens of a longer sample" : ""})};
  std::erase(notes, "");
  const at::Tensor weights = map.weights.detach().to(at::kCPU, at::kFloat).contiguous();
  return {.title = fmt::format("{}, head {}", attention_layer_title(map.kind, map.layer), map.head),
          .notes = std::move(notes),
          .row_axis = "query",
          .column_axis = "key",
          .rows = map.query_tokens,
          .columns = map.key_tokens,
          .values = {weights.const_data_ptr<float>(), weights.const_data_ptr<float>() + weights.numel()}};
}

std::string to_svg(const AttentionMap& map) {
  return heat_map_file(to_heat_map(map));
}

void write_heat_maps(const std::filesystem::path& folder, const std::vector<AttentionMap>& maps) {
  const std::filesystem::path own = folder / split_folder_name(maps.front().split);
  if (!path_exists(own) && list_folder(folder).size() >= kMaxSplitFolders) {
    throw IoError(fmt::format("'{}' has the maps of {} data sets, which is as many as it keeps", to_utf8(folder),
                              kMaxSplitFolders));
  }
  std::set<std::string> written;
  for (const AttentionMap& map : maps) {
    write_text_file(own / *written.insert(heat_map_name(map)).first, to_svg(map));
  }
  for (const std::string& name : list_folder(own)) {
    if (is_heat_map_name(name) && !written.contains(name)) {
      remove_tree(own / name);
    }
  }
}

}  // namespace stoker
