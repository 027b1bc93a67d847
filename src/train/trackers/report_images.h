#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/core/logged_image.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

/// Keeps the latest images under each name for the report, as many and as large as leave the page small.
class ReportImages {
 public:
  /// The pixels must be displayable.
  void replace(std::string_view name, const std::vector<LoggedImage>& images);
  bool empty() const { return galleries_.empty(); }
  std::string render() const;

  /// The pixels go into `tensors`, and the rest is returned.
  nlohmann::json save(TensorDict& tensors) const;
  void load(const nlohmann::json& saved, const TensorDict& tensors);

 private:
  struct Gallery {
    std::vector<LoggedImage> images;
    /// The page is rewritten every few seconds, so the images are encoded only once.
    std::string html;
  };

  std::map<std::string, Gallery> galleries_;
};

}  // namespace stoker
