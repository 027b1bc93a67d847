#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include <ATen/core/Tensor.h>

#include <stoker/core/json_object.h>

namespace stoker {

/// Writes a TensorBoard event file. Failures are `IoError`s.
class TensorBoardWriter {
 public:
  /// Starts a new file in `folder`, named so that TensorBoard reads it after those already there.
  explicit TensorBoardWriter(const std::filesystem::path& folder);
  TensorBoardWriter(const TensorBoardWriter&) = delete;
  TensorBoardWriter& operator=(const TensorBoardWriter&) = delete;
  ~TensorBoardWriter();

  void add_scalar(std::string_view tag, double value, int64_t step);
  /// TensorBoard shows the text verbatim, not as Markdown.
  void add_text(std::string_view tag, std::string_view text, int64_t step);
  /// Takes pixels as `LoggedImage` describes them.
  void add_image(std::string_view tag, const at::Tensor& pixels, int64_t step);
  /// Only finite values are counted. If there are none, nothing is written.
  void add_histogram(std::string_view tag, const at::Tensor& values, int64_t step);
  /// Records the settings of the run in this folder, for the HParams tab. Nested values are shown as JSON.
  void add_hyperparameters(const JsonObject& values);
  /// Tells a running TensorBoard to forget what it has read from `step` on.
  void mark_restart(int64_t step);
  /// If this throws, as on a full disk, the events are kept for the next flush.
  void flush();

  const std::filesystem::path& path() const;
  uint64_t bytes_written() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker
