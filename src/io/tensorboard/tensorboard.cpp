#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>
#include <cmath>

#include <fmt/format.h>

#include <stoker/io/tensorboard.h>

#include "core/json/json_values.h"
#include "io/charts/picture.h"
#include "io/files/crc32.h"
#include "io/files/encoding.h"
#include "io/files/file.h"
#include "io/tensorboard/event_files.h"
#include "io/tensorboard/protobuf.h"

namespace stoker {
namespace {

// The field numbers below are those of TensorBoard's event.proto, summary.proto, histogram.proto and tensor.proto.

constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";
constexpr std::string_view kEventFileSuffix = ".stoker";

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads files in the order of their names, so this one must sort last even if the clock has gone back.
std::string next_event_file(const std::filesystem::path& folder) {
  auto stamp = static_cast<int64_t>(wall_time());
  if (const std::vector<std::string> earlier = list_event_files(folder); !earlier.empty()) {
    const std::string& last = earlier.back();
    int64_t last_stamp = 0;
    std::from_chars(last.data() + kEventFilePrefix.size(), last.data() + last.size(), last_stamp);
    stamp = std::max(stamp, last_stamp + 1);
  }
  return fmt::format("{}{:010}{}", kEventFilePrefix, stamp, kEventFileSuffix);
}

uint32_t masked_crc(std::string_view bytes) {
  return std::rotr(crc32c(bytes), 15) + 0xA282EAD8U;
}

/// Indented lines are a code block to Markdown, and nothing in them can end it.
std::string verbatim(std::string_view text) {
  std::string indented = "    ";
  for (const char c : text) {
    indented += c == '\n' || c == '\r' ? std::string_view("\n    ") : std::string_view(&c, 1);
  }
  return indented;
}

ProtoMessage histogram_of(const at::Tensor& finite) {
  const auto low = finite.min().item<double>();
  const auto high = finite.max().item<double>();
  const int64_t buckets = high > low ? 30 : 1;
  const double width = (high / 30) - (low / 30);
  // The first bucket is empty, and only marks where the second begins.
  std::vector<double> limits = {low};
  std::vector<double> counts(static_cast<size_t>(buckets) + 1);
  for (int64_t i = 1; i <= buckets; ++i) {
    limits.push_back(i < buckets ? low + (width * static_cast<double>(i)) : high);
  }
  double sum = 0;
  double squares = 0;
  for (const double value : std::span(finite.const_data_ptr<float>(), static_cast<size_t>(finite.numel()))) {
    ++counts[1 + static_cast<size_t>(buckets > 1 ? std::min((value - low) / width, 29.0) : 0)];
    sum += value;
    squares += value * value;
  }
  ProtoMessage histogram;
  histogram.add_double(1, low).add_double(2, high).add_double(3, static_cast<double>(finite.numel()));
  return histogram.add_double(4, sum).add_double(5, squares).add_doubles(6, limits).add_doubles(7, counts);
}

ProtoMessage summary_value(std::string_view tag) {
  return ProtoMessage().add_bytes(1, with_valid_utf8(tag));
}

}  // namespace

std::vector<std::string> list_event_files(const std::filesystem::path& folder) {
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [](const std::string& name) {
    return !name.starts_with(kEventFilePrefix) || !name.ends_with(kEventFileSuffix);
  });
  return names;
}

struct TensorBoardWriter::Impl {
  explicit Impl(const std::filesystem::path& folder) : path(folder / next_event_file(folder)), file(path) {}

  void write_event(int64_t step, uint64_t field, std::string_view content) {
    const std::string event =
        ProtoMessage().add_double(1, wall_time()).add_integer(2, step).add_bytes(field, content).bytes();
    const uint64_t length = event.size();
    const uint32_t length_crc = masked_crc(bytes_of(length));
    const uint32_t event_crc = masked_crc(event);
    const std::string record =
        fmt::format("{}{}{}{}", bytes_of(length), bytes_of(length_crc), event, bytes_of(event_crc));
    file.write(record);
    bytes_written += record.size();
  }

  void write_summary(int64_t step, const ProtoMessage& value) {
    write_event(step, 5, ProtoMessage().add_message(1, value).bytes());
  }

  std::filesystem::path path;
  AppendFile file;
  uint64_t bytes_written = 0;
};

TensorBoardWriter::TensorBoardWriter(const std::filesystem::path& folder) : impl_(std::make_unique<Impl>(folder)) {
  impl_->write_event(0, 3, "brain.Event:2");
  flush();
}

TensorBoardWriter::~TensorBoardWriter() = default;

void TensorBoardWriter::add_scalar(std::string_view tag, double value, int64_t step) {
  impl_->write_summary(step, summary_value(tag).add_float(2, static_cast<float>(value)));
}

void TensorBoardWriter::add_text(std::string_view tag, std::string_view text, int64_t step) {
  constexpr int64_t kStringDtype = 7;
  const ProtoMessage shape = ProtoMessage().add_message(2, ProtoMessage().add_integer(1, 1));
  const ProtoMessage tensor =
      ProtoMessage().add_integer(1, kStringDtype).add_message(2, shape).add_bytes(8, verbatim(with_valid_utf8(text)));
  const ProtoMessage plugin = ProtoMessage().add_message(1, ProtoMessage().add_bytes(1, "text"));
  impl_->write_summary(
      step, summary_value(fmt::format("{}/text_summary", tag)).add_message(8, tensor).add_message(9, plugin));
}

void TensorBoardWriter::add_image(std::string_view tag, const at::Tensor& pixels, int64_t step) {
  const at::Tensor bytes = displayable_pixels(pixels);
  ProtoMessage image;
  image.add_integer(1, bytes.size(1)).add_integer(2, bytes.size(2)).add_integer(3, bytes.size(0));
  impl_->write_summary(step, summary_value(tag).add_message(4, image.add_bytes(4, to_stored_png(bytes))));
}

void TensorBoardWriter::add_histogram(std::string_view tag, const at::Tensor& values, int64_t step) {
  const at::Tensor stored = values.is_sparse() ? values.detach().coalesce().values() : values.detach();
  const at::Tensor real = (stored.is_complex() ? stored.abs() : stored).cpu().to(at::kFloat);
  if (const at::Tensor finite = real.masked_select(real.isfinite()); finite.numel() > 0) {
    impl_->write_summary(step, summary_value(tag).add_message(5, histogram_of(finite)));
  }
}

/// The field numbers are those of the HParams plugin's plugin_data.proto, and of google.protobuf.Value.
void TensorBoardWriter::add_hyperparameters(const JsonObject& values) {
  ProtoMessage session;
  for (const auto& item : values.json().items()) {
    ProtoMessage value;
    if (item.value().is_number()) {
      value.add_double(2, item.value().get<double>());
    } else if (item.value().is_boolean()) {
      value.add_integer(4, item.value().get<bool>() ? 1 : 0);
    } else {
      value.add_bytes(3, with_valid_utf8(as_plain_text(item.value())));
    }
    session.add_message(1, ProtoMessage().add_bytes(1, with_valid_utf8(item.key())).add_message(2, value));
  }
  const ProtoMessage content = ProtoMessage().add_message(3, session.add_double(5, wall_time()));
  const ProtoMessage plugin =
      ProtoMessage().add_message(1, ProtoMessage().add_bytes(1, "hparams").add_message(2, content));
  constexpr int64_t kFloatDtype = 1;
  const ProtoMessage placeholder = ProtoMessage().add_integer(1, kFloatDtype).add_message(2, {}).add_float(5, 0);
  impl_->write_summary(
      0, summary_value("_hparams_/session_start_info").add_message(8, placeholder).add_message(9, plugin));
}

void TensorBoardWriter::mark_restart(int64_t step) {
  constexpr int64_t kSessionStart = 1;
  impl_->write_event(step, 7, ProtoMessage().add_integer(1, kSessionStart).bytes());
}

void TensorBoardWriter::flush() {
  impl_->file.flush();
}

const std::filesystem::path& TensorBoardWriter::path() const {
  return impl_->path;
}

uint64_t TensorBoardWriter::bytes_written() const {
  return impl_->bytes_written;
}

}  // namespace stoker
