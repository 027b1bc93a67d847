#include "io/exported/export_types.h"

#include <initializer_list>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"

namespace stoker::exported {
namespace {

template <class Enum>
Enum numbered(std::string_view what, const nlohmann::json& number, std::initializer_list<std::pair<int, Enum>> known) {
  for (const auto& [key, value] : known) {
    if (read_integer(number) == key) {
      return value;
    }
  }
  throw IoError(fmt::format("it has {} number {}, which Stoker does not know", what, read_integer(number)));
}

}  // namespace

at::ScalarType read_dtype(const nlohmann::json& number) {
  return numbered<at::ScalarType>("the dtype", number,
                                  {{1, at::kByte},
                                   {2, at::kChar},
                                   {3, at::kShort},
                                   {4, at::kInt},
                                   {5, at::kLong},
                                   {6, at::kHalf},
                                   {7, at::kFloat},
                                   {8, at::kDouble},
                                   {9, at::kComplexHalf},
                                   {10, at::kComplexFloat},
                                   {11, at::kComplexDouble},
                                   {12, at::kBool},
                                   {13, at::kBFloat16},
                                   {28, at::kUInt16},
                                   {29, at::kFloat8_e4m3fn},
                                   {30, at::kFloat8_e5m2},
                                   {34, at::kUInt32},
                                   {35, at::kUInt64}});
}

at::Layout read_layout(const nlohmann::json& number) {
  return numbered<at::Layout>("the layout", number,
                              {{1, at::kSparse},
                               {2, at::kSparseCsr},
                               {3, at::kSparseCsc},
                               {4, at::kSparseBsr},
                               {5, at::kSparseBsc},
                               {7, at::kStrided}});
}

at::MemoryFormat read_memory_format(const nlohmann::json& number) {
  using Format = at::MemoryFormat;
  return numbered<Format>(
      "the memory format", number,
      {{1, Format::Contiguous}, {2, Format::ChannelsLast}, {3, Format::ChannelsLast3d}, {4, Format::Preserve}});
}

at::Device read_device(const nlohmann::json& device) {
  return {at::Device(device.at("type").get<std::string>()).type()};
}

int64_t read_integer(const nlohmann::json& number) {
  if (!number.is_number_integer()) {
    throw IoError(fmt::format("it has {} in place of an integer", shorten(dump_json(number))));
  }
  return number.get<int64_t>();
}

}  // namespace stoker::exported
