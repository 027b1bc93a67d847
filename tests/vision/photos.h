#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include <fmt/format.h>
#include <jpeglib.h>

#include <stoker/vision/vision.h>

#include "io/charts/picture.h"
#include "support/testing.h"

namespace stoker::test {

/// Encodes uint8 [3, height, width], with an EXIF orientation.
inline std::string jpeg_of(const at::Tensor& pixels, uint8_t orientation = 1) {
  const at::Tensor rows = pixels.permute({1, 2, 0}).contiguous();
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  uint8_t* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_height = static_cast<JDIMENSION>(rows.size(0));
  info.image_width = static_cast<JDIMENSION>(rows.size(1));
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 95, TRUE);
  jpeg_start_compress(&info, TRUE);
  // This is a big-endian TIFF header, and a directory of one entry.
  const std::array<uint8_t, 32> exif = {'E', 'x', 'i', 'f', 0,  0, 'M', 'M', 0, 42, 0, 0, 0,
                                        8,   0,   1,   1,   18, 0, 3,   0,   0, 0,  1, 0, orientation};
  jpeg_write_marker(&info, JPEG_APP0 + 1, exif.data(), static_cast<unsigned>(exif.size()));
  for (int64_t y = 0; y < rows.size(0); ++y) {
    auto* row = rows[y].data_ptr<uint8_t>();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  std::string bytes(reinterpret_cast<const char*>(buffer), size);
  jpeg_destroy_compress(&info);
  std::free(buffer);
  return bytes;
}

/// Returns gentle waves, which differ in each direction and each channel.
inline at::Tensor waves(int64_t height, int64_t width) {
  const at::Tensor down = at::linspace(0, 4, height).unsqueeze(1).expand({height, width});
  const at::Tensor across = at::linspace(0, 5, width).expand({height, width});
  return ((at::stack({down, across, (down + across) / 2}).sin() * 100) + 128).to(at::kByte);
}

inline double mean_difference(const at::Tensor& one, const at::Tensor& other) {
  return one.sizes() == other.sizes() ? (one.to(at::kFloat) - other).abs().mean().item<double>() : INFINITY;
}

inline std::string write_nested(const TempFolder& folder, const std::string& name, std::string_view bytes) {
  std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
  return folder.write(name, bytes);
}

/// Writes the classes "blue", "green" and "red" into `root`: noise of that colour, in both formats and mixed sizes.
inline void write_colour_classes(const TempFolder& folder, const std::string& root, int64_t count) {
  for (const auto& [name, channel] : {std::pair("blue", 2), {"green", 1}, {"red", 0}}) {
    for (int64_t i = 0; i < count; ++i) {
      const at::Tensor pixels = at::randint(100, {3, 24 + i, 40 - (i % 9)}, at::kByte);
      pixels[channel].add_(120);
      write_nested(folder, fmt::format("{}/{}/{}.{}", root, name, i, i % 2 == 0 ? "jpg" : "png"),
                   i % 2 == 0 ? jpeg_of(pixels) : to_stored_png(pixels));
    }
  }
}

inline vision::ImageClassifier tiny_resnet(const std::vector<std::string>& labels = {"a", "b", "c"}) {
  set_seed(0);
  auto model = vision::ImageClassifier::from_config(
      JsonObject::parse(R"({"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]})"),
      labels);
  model->set_image_size(32);
  return model;
}

inline vision::ImageClassifier tiny_vit(const std::vector<std::string>& labels = {"a", "b", "c"}) {
  set_seed(0);
  return vision::ImageClassifier::from_config({{"model_type", "vit"},
                                               {"hidden_size", 16},
                                               {"num_hidden_layers", 2},
                                               {"num_attention_heads", 2},
                                               {"intermediate_size", 32},
                                               {"patch_size", 8},
                                               {"image_size", 32},
                                               {"initializer_range", 0.1}},
                                              labels);
}

}  // namespace stoker::test
