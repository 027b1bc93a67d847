#include "vision/models/preprocessor_config.h"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "pretrained/class_labels.h"
#include "vision/pixels.h"
#include "vision/transforms/pipeline.h"

namespace stoker::vision {
namespace {

// These are Pillow's numbers for its filters.
constexpr int64_t kPillowBilinear = 2;
constexpr int64_t kPillowBicubic = 3;

nlohmann::json as_list(const nlohmann::json& value) {
  return value.is_number() ? nlohmann::json::array({value}) : value;
}

void read_geometry(models::ConfigReader& reader, Preprocessing& preprocessing, const Logger& logger) {
  constexpr int64_t kConvNextSqueezesFrom = 384;
  std::string type;
  bool has_center_crop = false;
  std::optional<double> crop_pct;
  reader.read("feature_extractor_type", type);
  reader.read("image_processor_type", type);
  reader.read("do_center_crop", has_center_crop);
  reader.read("crop_pct", crop_pct);
  const nlohmann::json* size = reader.find("size");
  if (size == nullptr) {
    return;
  }
  const bool is_shorter_side = size->contains("shortest_edge");
  const Size scaled = read_size(is_shorter_side ? size->at("shortest_edge") : *size, "size");
  const nlohmann::json* crop_size = reader.find("crop_size");
  preprocessing.image_size = scaled;
  preprocessing.crop_fraction.reset();
  if (has_center_crop && crop_size != nullptr) {
    if (size->contains("height")) {
      logger.warn("the model's processor squeezes an image before it crops, where Stoker keeps its aspect ratio");
    }
    preprocessing.image_size = read_size(*crop_size, "crop_size");
    preprocessing.crop_fraction =
        static_cast<double>(preprocessing.image_size.height) / static_cast<double>(scaled.height);
  } else if ((type.starts_with("ConvNext") || crop_pct) && scaled.height < kConvNextSqueezesFrom) {
    preprocessing.crop_fraction = crop_pct.value_or(0.875);
  }
}

void read_statistics(models::ConfigReader& reader, Preprocessing& preprocessing) {
  const size_t channels = preprocessing.mean.size();
  bool normalizes = true;
  double rescale_factor = 1.0 / 255;
  reader.read("do_normalize", normalizes);
  reader.read("rescale_factor", rescale_factor);
  reader.require("do_rescale", true);
  if (std::abs((rescale_factor * 255) - 1) > 1e-4) {
    throw ArgumentError(fmt::format("rescale_factor is {}, but only 1/255 is supported", rescale_factor));
  }
  for (const auto& [name, values, neutral] :
       {std::tuple("image_mean", &preprocessing.mean, 0.0), {"image_std", &preprocessing.std, 1.0}}) {
    if (const nlohmann::json* given = reader.find(name); given != nullptr && !given->is_null()) {
      read_json(as_list(*given), name, *values);
    }
    if (!normalizes || values->size() == 1) {
      *values = std::vector(channels, normalizes ? values->front() : neutral);
    }
  }
}

}  // namespace

Size read_size(const nlohmann::json& value, std::string_view what) {
  if (value.is_object()) {
    return checked_size({read_member<int64_t>(value, "height"), read_member<int64_t>(value, "width")}, what);
  }
  const auto sides = read_json_as<std::vector<int64_t>>(as_list(value), what);
  Range::between(1, 2).check(fmt::format("the length of {}", what), sides.size());
  return checked_size({sides.front(), sides.back()}, what);
}

Preprocessing imagenet_preprocessing(int64_t channels) {
  const auto count = static_cast<size_t>(channels);
  return channels == 3 ? Preprocessing()
                       : Preprocessing{.mean = std::vector(count, 0.449), .std = std::vector(count, 0.226)};
}

Preprocessing read_timm_preprocessing(const nlohmann::json& pretrained_cfg) {
  models::ConfigReader reader(pretrained_cfg);
  Preprocessing preprocessing;
  std::vector<int64_t> shape = {3, 224, 224};
  reader.read("input_size", shape);
  reader.read("crop_pct", preprocessing.crop_fraction);
  reader.read("mean", preprocessing.mean);
  reader.read("std", preprocessing.std);
  Range::between(3, 3).check("the length of input_size", shape.size());
  preprocessing.image_size = checked_size({shape[1], shape[2]}, "input_size");
  if (const nlohmann::json* name = reader.find("interpolation")) {
    preprocessing.interpolation =
        static_cast<Interpolation>(read_choice(*name, "interpolation", {"bilinear", "bicubic"}));
  }
  if (const nlohmann::json* mode = reader.find("crop_mode");
      mode != nullptr && read_choice(*mode, "crop_mode", {"center", "squash"}) == 1) {
    reader.require("crop_pct", 1.0);
    preprocessing.crop_fraction.reset();
  }
  return preprocessing;
}

void write_timm_preprocessing(const Preprocessing& preprocessing, nlohmann::json& pretrained_cfg) {
  // These belong to the weights before fine-tuning.
  for (const char* name : {"test_input_size", "test_crop_pct", "pool_size", "label_names", "label_descriptions"}) {
    pretrained_cfg.erase(name);
  }
  const Size size = preprocessing.image_size;
  pretrained_cfg.update(
      {{"input_size", {preprocessing.mean.size(), size.height, size.width}},
       {"crop_pct", crops_centre(preprocessing) ? preprocessing.crop_fraction.value_or(1) : 1},
       {"crop_mode", crops_centre(preprocessing) ? "center" : "squash"},
       {"interpolation", preprocessing.interpolation == Interpolation::Bicubic ? "bicubic" : "bilinear"},
       {"mean", preprocessing.mean},
       {"std", preprocessing.std}});
}

Preprocessing read_preprocessor_config(const nlohmann::json& file, Preprocessing preprocessing, const Logger& logger) {
  models::ConfigReader reader(file);
  reader.require("do_resize", true);
  read_geometry(reader, preprocessing, logger);
  read_statistics(reader, preprocessing);
  std::optional<int64_t> filter;
  reader.read("resample", filter);
  if (filter) {
    Range::between(kPillowBilinear, kPillowBicubic).check("resample, which may be bilinear or bicubic,", *filter);
    preprocessing.interpolation = filter == kPillowBicubic ? Interpolation::Bicubic : Interpolation::Bilinear;
  }
  return preprocessing;
}

models::ModelDescription transformers_description(nlohmann::json config, const Labels& labels,
                                                  const Preprocessing& preprocessing) {
  const nlohmann::json size = {{"height", preprocessing.image_size.height}, {"width", preprocessing.image_size.width}};
  nlohmann::json file = {
      {"image_processor_type", "ViTImageProcessor"},
      {"do_resize", true},
      {"size", size},
      {"resample", preprocessing.interpolation == Interpolation::Bicubic ? kPillowBicubic : kPillowBilinear},
      {"do_normalize", true},
      {"image_mean", preprocessing.mean},
      {"image_std", preprocessing.std}};
  if (crops_centre(preprocessing)) {  // Of the processors in `transformers`, this one crops at any size.
    file.update({{"image_processor_type", "BitImageProcessor"},
                 {"size", {{"shortest_edge", shorter_side_before_crop(preprocessing)}}},
                 {"do_center_crop", true},
                 {"crop_size", size}});
  }
  models::write_labels(labels, config);
  return {.config = JsonObject::from_json(std::move(config)),
          .files = {{kPreprocessorFile, dump_json(file, 2) + "\n"}}};
}

}  // namespace stoker::vision
