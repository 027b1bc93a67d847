#include "io/safetensors/safetensors_header.h"

#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/files/encoding.h"

namespace stoker {
namespace {

using nlohmann::json;
using Entry = SafetensorsHeader::Entry;

constexpr const char* kMetadataKey = "__metadata__";
constexpr size_t kMaxDimensions = 64;
constexpr size_t kMaxHeaderValues = 4'000'000;

struct Dtype {
  std::string_view name;
  c10::ScalarType type;
};

constexpr auto kDtypes = std::to_array<Dtype>({
    {"BOOL", c10::kBool},
    {"U8", c10::kByte},
    {"I8", c10::kChar},
    {"U16", c10::kUInt16},
    {"I16", c10::kShort},
    {"U32", c10::kUInt32},
    {"I32", c10::kInt},
    {"U64", c10::kUInt64},
    {"I64", c10::kLong},
    {"F8_E4M3", c10::kFloat8_e4m3fn},
    {"F8_E5M2", c10::kFloat8_e5m2},
    {"F16", c10::kHalf},
    {"BF16", c10::kBFloat16},
    {"F32", c10::kFloat},
    {"F64", c10::kDouble},
    {"C64", c10::kComplexFloat},
});

[[noreturn]] void reject_tensor(std::string_view name, std::string_view problem) {
  throw IoError(fmt::format("the tensor '{}' {}", shorten(name), problem));
}

std::vector<int64_t> read_counts(const std::string& name, const json& fields, const char* key) {
  const auto list = fields.find(key);
  const auto is_count = [](const json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  if (list == fields.end() || !list->is_array() || !std::ranges::all_of(*list, is_count)) {
    reject_tensor(name, fmt::format("needs '{}' to be a list of whole numbers from 0 up", key));
  }
  return list->get<std::vector<int64_t>>();
}

c10::ScalarType read_dtype(const std::string& name, const json& fields) {
  const auto given = fields.find("dtype");
  if (given == fields.end() || !given->is_string()) {
    reject_tensor(name, "has no 'dtype'");
  }
  const auto& text = given->get_ref<const std::string&>();
  const auto dtype = std::ranges::find(kDtypes, text, &Dtype::name);
  if (dtype == kDtypes.end()) {
    reject_tensor(name, fmt::format("has the unsupported dtype '{}'", shorten(text)));
  }
  return dtype->type;
}

uint64_t byte_count(const Entry& entry) {
  // An empty tensor's other dimensions must not overflow either, since its strides are their product.
  auto bytes = static_cast<int64_t>(c10::elementSize(entry.dtype));
  for (const int64_t extent : entry.shape) {
    if (extent > INT64_MAX / bytes) {
      reject_tensor(entry.name, "has a shape too large to exist");
    }
    bytes *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(entry.shape, 0) > 0 ? 0 : static_cast<uint64_t>(bytes);
}

Entry read_entry(const std::string& name, const json& fields) {
  const c10::ScalarType dtype = read_dtype(name, fields);
  const std::vector<int64_t> offsets = read_counts(name, fields, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    reject_tensor(name, "needs 'data_offsets' to be a start and an end, in that order");
  }
  Entry entry{.name = name,
              .dtype = dtype,
              .shape = read_counts(name, fields, "shape"),
              .begin = static_cast<uint64_t>(offsets[0]),
              .end = static_cast<uint64_t>(offsets[1])};
  if (entry.shape.size() > kMaxDimensions) {
    reject_tensor(name, fmt::format("has more than {} dimensions", kMaxDimensions));
  }
  if (const uint64_t needed = byte_count(entry); needed != entry.end - entry.begin) {
    reject_tensor(name, fmt::format("needs {} bytes for its shape, but is given {}", needed, entry.end - entry.begin));
  }
  return entry;
}

std::map<std::string, std::string> read_metadata(const json& fields) {
  if (fields.is_null()) {
    return {};
  }
  if (!fields.is_object() || !std::ranges::all_of(fields, [](const json& v) { return v.is_string(); })) {
    throw IoError(fmt::format("'{}' must be an object of strings", kMetadataKey));
  }
  return fields.get<std::map<std::string, std::string>>();
}

void check_entries_fill(const std::vector<Entry>& entries, uint64_t data_bytes) {
  uint64_t position = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != position) {
      reject_tensor(entry.name,
                    fmt::format("starts at byte {}, but the data before it ends at {}", entry.begin, position));
    }
    position = entry.end;
  }
  if (position != data_bytes) {
    throw IoError(fmt::format("its tensors take {} bytes, but it has {} bytes of data{}", position, data_bytes,
                              position > data_bytes ? "; it was cut short" : ""));
  }
}

}  // namespace

SafetensorsHeader SafetensorsHeader::parse(std::string_view text, uint64_t data_bytes) {
  const json root = parse_json(text, {.max_values = kMaxHeaderValues});
  if (!root.is_object()) {
    throw IoError("its header is not a JSON object");
  }
  SafetensorsHeader header;
  for (const auto& item : root.items()) {
    if (item.key() == kMetadataKey) {
      header.metadata = read_metadata(item.value());
    } else {
      header.entries.push_back(read_entry(item.key(), item.value()));
    }
  }
  std::ranges::sort(header.entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });
  check_entries_fill(header.entries, data_bytes);
  return header;
}

std::string SafetensorsHeader::to_text() const {
  json root = json::object();
  for (const auto& [key, value] : metadata) {
    if (!is_utf8(key) || !is_utf8(value)) {
      throw IoError(fmt::format("the metadata '{}' is not UTF-8", shorten(key)));
    }
    root[kMetadataKey][key] = value;
  }
  for (const Entry& entry : entries) {
    if (entry.name == kMetadataKey || !is_utf8(entry.name)) {
      reject_tensor(entry.name, "has a name that the format does not allow; rename it");
    }
    const auto dtype = std::ranges::find(kDtypes, entry.dtype, &Dtype::type);
    if (dtype == kDtypes.end()) {
      reject_tensor(entry.name, fmt::format("is {}, which the format lacks; convert it", c10::toString(entry.dtype)));
    }
    json& fields = root[entry.name];
    fields["dtype"] = dtype->name;
    fields["shape"] = entry.shape;
    fields["data_offsets"] = {entry.begin, entry.end};
  }
  std::string text = root.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  return text;
}

}  // namespace stoker
