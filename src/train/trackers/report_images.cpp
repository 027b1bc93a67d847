#include "train/trackers/report_images.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/adaptive_avg_pool2d.h>
#include <fmt/format.h>

#include "core/json/json_values.h"
#include "io/charts/label.h"
#include "io/charts/picture.h"
#include "io/charts/svg_chart.h"
#include "io/files/base64.h"

namespace stoker {
namespace {

constexpr size_t kMaxGalleries = 8;
constexpr size_t kMaxImagesPerGallery = 64;
constexpr double kMaxPixelsPerGallery = 640 * 640;

at::Tensor shrunk_to(const at::Tensor& pixels, double most_pixels) {
  const double scale = std::sqrt(most_pixels / static_cast<double>(pixels.size(1) * pixels.size(2)));
  const auto scaled = [&](int64_t side) {
    return std::max<int64_t>(std::llround(static_cast<double>(side) * scale), 1);
  };
  return scale >= 1 ? pixels
                    : at::adaptive_avg_pool2d(pixels.to(at::kFloat), {scaled(pixels.size(1)), scaled(pixels.size(2))})
                          .round()
                          .to(at::kByte);
}

}  // namespace

void ReportImages::replace(std::string_view name, const std::vector<LoggedImage>& images) {
  const std::string title = printable_label(name, 200);
  galleries_.erase(title);
  if (images.empty() || galleries_.size() >= kMaxGalleries) {
    return;
  }
  const size_t count = std::min(images.size(), kMaxImagesPerGallery);
  Gallery& gallery = galleries_[title];
  std::string figures;
  for (size_t i = 0; i < count; ++i) {
    const LoggedImage& image = gallery.images.emplace_back(
        LoggedImage{shrunk_to(images[i].pixels, kMaxPixelsPerGallery / static_cast<double>(count)),
                    printable_label(images[i].caption, 300)});
    figures += fmt::format(R"(<figure><img alt="" src="data:image/png;base64,{}"><small>{}</small></figure>)",
                           encode_base64(to_stored_png(image.pixels)), escape_markup(image.caption));
  }
  gallery.html = fmt::format(
      R"(<article class="card gallery"><h3>{}</h3>{}<div>{}</div></article>)", escape_markup(title),
      count < images.size() ? fmt::format("<small>These are the first {} of {}.</small>", count, images.size()) : "",
      figures);
}

std::string ReportImages::render() const {
  std::string html;
  for (const auto& [name, gallery] : galleries_) {
    html += gallery.html + "\n";
  }
  return html.empty() ? "" : "<h2>Images</h2>" + html;
}

nlohmann::json ReportImages::save(TensorDict& tensors) const {
  nlohmann::json saved = nlohmann::json::object();
  for (const auto& [name, gallery] : galleries_) {
    for (const LoggedImage& image : gallery.images) {
      const std::string key = fmt::format("image_{}", tensors.size());
      tensors.set(key, image.pixels);
      saved[name].push_back({{"pixels", key}, {"caption", image.caption}});
    }
  }
  return saved;
}

void ReportImages::load(const nlohmann::json& saved, const TensorDict& tensors) {
  galleries_.clear();
  for (const auto& gallery : saved.items()) {
    std::vector<LoggedImage> images;
    for (const nlohmann::json& image : gallery.value()) {
      images.push_back({displayable_pixels(tensors[read_member<std::string>(image, "pixels")]),
                        read_member<std::string>(image, "caption")});
    }
    replace(gallery.key(), images);
  }
}

}  // namespace stoker
