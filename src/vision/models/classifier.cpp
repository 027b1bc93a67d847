#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/vision/classifier.h>

#include "core/messages/range.h"
#include "core/messages/rethrow.h"
#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "pretrained/class_labels.h"
#include "vision/models/architecture.h"
#include "vision/models/preprocessor_config.h"
#include "vision/pixels.h"

namespace stoker::vision {
namespace {

using models::ConfigReader;

/// timm's files have no model_type, and are known by their "architecture".
std::string model_type_of(const nlohmann::json& config) {
  if (config.contains("architecture")) {
    return "timm";
  }
  const std::string type = as_plain_text(config.value("model_type", nlohmann::json("")));
  return type.starts_with(models::kCompactTypePrefix) ? type.substr(std::string_view(models::kCompactTypePrefix).size())
                                                      : type;
}

Labels read_timm_labels(ConfigReader& reader) {
  // `transformers` adds all but the first when it saves a timm model, and none would be true of other labels.
  for (const char* name : {"label_descriptions", "id2label", "label2id", "num_labels"}) {
    reader.find(name);
  }
  int64_t count = 1000;
  std::optional<Labels> names;
  reader.read("num_classes", count);
  reader.read("label_names", names);
  return names.value_or(
      models::numbered_labels(static_cast<size_t>(Range::between(0, 1e7).check("num_classes", count))));
}

Labels read_saved_labels(ConfigReader& reader, const std::string& type) {
  return type == "timm" ? read_timm_labels(reader) : models::read_labels(reader);
}

/// Returns an empty text for single-label classification.
std::string read_problem_type(ConfigReader& reader) {
  const std::vector<std::string> names = models::problem_type_names();
  const nlohmann::json* type = reader.find("problem_type");
  const size_t choice = type != nullptr && !type->is_null() ? read_choice(*type, "problem_type", names) : 0;
  return choice > 0 ? names[choice] : "";
}

Loss loss_for(const std::string& problem_type) {
  if (problem_type.empty()) {
    return [](const at::Tensor& logits, const at::Tensor& labels) { return cross_entropy(logits, labels); };
  }
  return problem_type == "regression" ? "mse" : "binary_cross_entropy_with_logits";
}

std::unique_ptr<Architecture> make_architecture(torch::nn::Module& owner, ConfigReader& reader, const std::string& type,
                                                const Labels& labels) {
  const int64_t classes = Range::at_least(1).check("the number of labels", std::ssize(labels));
  if (type == "timm") {
    return make_timm_resnet(owner, reader, classes);
  }
  if (type == "resnet") {
    return make_transformers_resnet(owner, reader, classes);
  }
  if (type == "vit") {
    return make_vit(owner, reader, classes);
  }
  throw ArgumentError(
      fmt::format("the model_type is '{}', but ImageClassifier has 'resnet', 'vit' and timm's ResNets; "
                  "export any other network as a .pt2 file",
                  shorten(type)));
}

std::filesystem::path exported_file_of(const models::ModelFiles& files) {
  const std::optional<std::filesystem::path> file = files.find(kExportedFile);
  if (!file) {
    throw IoError(fmt::format("'{}' has no {}; give the output_dir of a finished run", files.name(), kExportedFile));
  }
  return *file;
}

Preprocessing read_preprocessing(const models::ModelLoader& loader, const Architecture& architecture) try {
  const bool is_timm = model_type_of(loader.config()) == "timm";
  if (const auto file = is_timm ? std::nullopt : loader.files().read_object(kPreprocessorFile)) {
    return read_preprocessor_config(*file, architecture.default_preprocessing(), loader.options().logger);
  }
  if (!loader.config().contains("pretrained_cfg")) {
    loader.options().logger.warn(fmt::format("'{}' has no {}, so its architecture's usual preprocessing is assumed",
                                             loader.files().name(), is_timm ? "pretrained_cfg" : kPreprocessorFile));
  }
  return architecture.default_preprocessing();
} catch (const ArgumentError&) {
  rethrow_as<ModelError>(fmt::format("reading the preprocessing of '{}'", loader.files().name()));
}

}  // namespace

ImageClassifierImpl::ImageClassifierImpl() : Module("ImageClassifier") {}

ImageClassifierImpl::~ImageClassifierImpl() = default;

ModelOutput ImageClassifierImpl::forward(const Batch& batch) {
  const at::Tensor scores = logits(batch[batch.contains("pixel_values") ? "pixel_values" : "inputs"]);
  return detail::with_loss(scores, batch, loss_for(problem_type_), {});
}

at::Tensor ImageClassifierImpl::logits(const at::Tensor& pixels) {
  return architecture_->classify(features(pixels));
}

at::Tensor ImageClassifierImpl::features(const at::Tensor& pixels) {
  if (pixels.dim() != 4 || pixels.size(1) != architecture_->num_channels() || !pixels.is_floating_point()) {
    throw DataError(
        fmt::format("the classifier needs normalised images as [batch, {}, height, width], but got {}; "
                    "prepare them with its preprocessing()",
                    architecture_->num_channels(), describe(pixels)));
  }
  return architecture_->features(pixels);
}

std::string ImageClassifierImpl::head_name() const {
  return architecture_->head_name();
}

void ImageClassifierImpl::train(bool on) {
  architecture_->set_training(on);
  Module::train(on);
}

void ImageClassifierImpl::set_preprocessing(const Preprocessing& preprocessing) {
  if (std::ssize(preprocessing.mean) != architecture_->num_channels()) {
    throw ArgumentError(fmt::format("the model takes {} channels, but its preprocessing would have {} means",
                                    architecture_->num_channels(), preprocessing.mean.size()));
  }
  preprocessing.for_evaluation();  // It checks the other settings.
  architecture_->set_image_size(preprocessing.image_size);
  preprocessing_ = preprocessing;
}

void ImageClassifierImpl::set_image_size(Size size) {
  Preprocessing resized = preprocessing_;
  resized.image_size = checked_size(size, "the image size");
  set_preprocessing(resized);
}

bool ImageClassifierImpl::has_fixed_image_size() const {
  return architecture_->has_fixed_image_size();
}

models::ModelDescription ImageClassifierImpl::description() const {
  models::ModelDescription description = architecture_->describe(labels_, preprocessing_);
  description.config.update(other_config_);
  if (!problem_type_.empty()) {
    description.config.set("problem_type", problem_type_);
  }
  return description;
}

void ImageClassifierImpl::save_pretrained(const std::filesystem::path& folder,
                                          const SavePretrainedOptions& options) const {
  if (!folder.empty()) {
    architecture_->save_extras(folder);
  }
  models::save_model_folder(*this, description(), folder, options);
}

void ImageClassifierImpl::save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const {
  save_pretrained(folder, {.logger = options.logger});
}

std::map<std::string, std::string> ImageClassifierImpl::description_files() const {
  return models::files_for_checkpoint(*this, description());
}

ImageClassifier ImageClassifier::from_config(const JsonObject& config, const std::vector<std::string>& labels) {
  models::check_distinct_labels(labels);
  const AutogradScope autograd;
  const std::string type = model_type_of(config.json());
  ConfigReader reader(config.json());
  ImageClassifier model;
  const Labels own_labels = read_saved_labels(reader, type);
  model->labels_ = labels.empty() ? own_labels : labels;
  model->architecture_ = make_architecture(*model, reader, type, model->labels_);
  model->problem_type_ = read_problem_type(reader);
  reader.find("model_type");
  if (const JsonObject unread = reader.unread(); !unread.empty()) {
    throw ArgumentError(unknown_name_message("entry of the config", unread.json().begin().key(), reader.known_names()));
  }
  model->set_preprocessing(model->architecture_->default_preprocessing());
  return model;
}

ImageClassifier ImageClassifier::from_exported_file(const std::filesystem::path& file,
                                                    const PretrainedOptions& options) {
  const AutogradScope autograd;
  ImageClassifier model;
  ConfigReader reader(options.config.json());
  model->problem_type_ = read_problem_type(reader);
  if (!reader.unread().empty()) {
    throw ArgumentError(fmt::format("'{}' is an exported graph, whose config has only a problem_type", to_utf8(file)));
  }
  model->labels_ = options.labels;
  model->architecture_ = load_exported(*model, file, model->labels_, options.logger);
  model->set_preprocessing(model->architecture_->default_preprocessing());
  model->eval();
  return model;
}

ImageClassifier ImageClassifier::from_pretrained(const std::string& folder_file_or_name,
                                                 const PretrainedOptions& options) {
  models::check_distinct_labels(options.labels);
  if (to_lower(folder_file_or_name).ends_with(".pt2") && !is_folder(folder_file_or_name)) {
    return from_exported_file(folder_file_or_name, options);
  }
  models::ModelLoader loader(folder_file_or_name, options);
  const std::string type = model_type_of(loader.config());
  ImageClassifier model;
  Labels saved_labels;
  loader.build([&](ConfigReader& reader) {
    saved_labels = read_saved_labels(reader, type);
    model->labels_ = options.labels.empty() ? saved_labels : options.labels;
    model->problem_type_ = read_problem_type(reader);
    if (!models::saved_head_rows(saved_labels, model->labels_) && !options.config.contains("problem_type")) {
      model->problem_type_.clear();  // It was the old head's.
    }
    model->architecture_ = type == kExportedType
                               ? load_exported(*model, exported_file_of(loader.files()), model->labels_, options.logger)
                               : make_architecture(*model, reader, type, model->labels_);
  });
  TensorDict weights = loader.read_weights(*model, model->architecture_->base_prefix());
  if (model->labels_ != saved_labels || type != kExportedType) {
    models::fit_head(loader, weights, {model->head_name(), "ForImageClassification", saved_labels, model->labels_});
  }
  model->report_ = loader.load(*model, weights, /*initializer_range=*/0.02);
  model->other_config_ = loader.unread_config();
  model->set_preprocessing(read_preprocessing(loader, *model->architecture_));
  return model;
}

}  // namespace stoker::vision
