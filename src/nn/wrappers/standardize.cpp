#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include <ATen/ops/var_mean.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/nn/standardize.h>

#include "core/messages/range.h"
#include "data/one_by_one.h"
#include "io/weights.h"
#include "nn/wrappers/model_wrapper.h"
#include "nn/wrappers/second_base.h"
#include "runtime/device/placement.h"
#include "runtime/platform/paths.h"
#include "runtime/scopes.h"

namespace stoker {
namespace {

// A buffer's name is one of these, the field's name, and ".mean" or ".std".
constexpr std::string_view kInputStatistics = "standardizer.input.";
constexpr std::string_view kTargetStatistics = "standardizer.target.";
constexpr std::string_view kMeanSuffix = ".mean";

/// Both tensors are shaped to broadcast against the field.
struct FieldStatistics {
  std::string field;
  bool is_target = false;
  at::Tensor mean;
  at::Tensor deviation;

  std::string name() const { return std::string(is_target ? kTargetStatistics : kInputStatistics) + field; }
};

/// Merges the means and squared deviations of chunks, which stays exact where the mean dwarfs the spread.
class RunningMoments {
 public:
  RunningMoments(std::string field, int64_t feature_dim) : field_(std::move(field)), feature_dim_(feature_dim) {}

  void add(const Batch& batch) {
    const at::Tensor& values = batch[field_];
    const at::Tensor rows = as_rows(values).cpu().to(at::kDouble);
    if (count_ > 0 && rows.size(1) != mean_.size(0)) {
      throw DataError(fmt::format("standardized needs the same features in every '{}', but one has {} and another {}",
                                  field_, mean_.size(0), rows.size(1)));
    }
    if (!rows.isfinite().all().item<bool>()) {
      throw DataError(fmt::format("'{}' has a NaN or an infinity, so it cannot be standardised", field_));
    }
    const auto added = static_cast<double>(rows.size(0));
    if (added == 0) {
      return;
    }
    const auto [variance, mean] = at::var_mean(rows, 0, /*unbiased=*/false);
    const at::Tensor shift = count_ > 0 ? mean - mean_ : mean * 0;
    squares_ =
        (variance * added) + (count_ > 0 ? squares_ + (shift.square() * count_ * added / (count_ + added)) : shift);
    mean_ = mean - (shift * count_ / (count_ + added));
    count_ += added;
    dtype_ = values.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  }

  FieldStatistics result(bool is_target) const {
    if (count_ == 0) {
      throw DataError(fmt::format("standardized found no values of '{}' to measure", field_));
    }
    constexpr double kRoundingError = 1e-12;
    const at::Tensor deviation = (squares_ / count_).sqrt();
    // A constant feature is only shifted.
    const at::Tensor scale = deviation.masked_fill(deviation <= mean_.abs() * kRoundingError, 1);
    return {field_, is_target, mean_.to(dtype_).reshape(shape_), scale.to(dtype_).reshape(shape_)};
  }

 private:
  /// Returns [values, features], and notes the shape that broadcasts.
  at::Tensor as_rows(const at::Tensor& values) {
    if (values.dim() == 1) {
      return values.unsqueeze(1);
    }
    const int64_t dim = feature_dim_ < 0 ? feature_dim_ + values.dim() : feature_dim_;
    if (dim < 1 || dim >= values.dim()) {
      throw ArgumentError(fmt::format("feature_dim is {}, but a batch of '{}' is {}, with the samples first",
                                      feature_dim_, field_, describe(values)));
    }
    shape_.assign(static_cast<size_t>(values.dim() - dim), 1);
    shape_.front() = values.size(dim);
    return values.movedim(dim, -1).flatten(0, -2);
  }

  std::string field_;
  int64_t feature_dim_;
  std::vector<int64_t> shape_;
  at::ScalarType dtype_ = at::kFloat;
  double count_ = 0;
  at::Tensor mean_;
  at::Tensor squares_;
};

/// Samples that come one by one may differ in length, so each is a batch of its own.
std::vector<Batch> as_batches(Samples samples) {
  if (auto* stacked = std::get_if<Batch>(&samples)) {
    return {std::move(*stacked)};
  }
  std::vector<Batch> batches;
  for (const Sample& sample : one_by_one(std::move(samples))) {
    Batch& batch = batches.emplace_back();
    for (const auto& [name, field] : sample) {
      batch.set(name, field.unsqueeze(0));
    }
  }
  return batches;
}

std::vector<FieldStatistics> measure_fields(const Dataset& dataset, const StandardizeOptions& options) {
  constexpr int64_t kSamplesAtOnce = 256;
  const c10::NoGradGuard no_grad;
  std::map<std::string, RunningMoments> moments;
  for (const std::string& field : options.inputs) {
    moments.try_emplace(field, field, options.feature_dim);
  }
  if (!options.target.empty() && !moments.try_emplace(options.target, options.target, options.feature_dim).second) {
    throw ArgumentError(fmt::format("standardized was given '{}' as both an input and the target", options.target));
  }
  Range::at_least(1).check("the number of fields to standardise", moments.size());
  for (int64_t first = 0; first < dataset.size(); first += kSamplesAtOnce) {
    std::vector<int64_t> indices(static_cast<size_t>(std::min(kSamplesAtOnce, dataset.size() - first)));
    std::iota(indices.begin(), indices.end(), first);
    for (const Batch& batch : as_batches(dataset.fetch({.indices = indices}))) {
      for (auto& [field, running] : moments) {
        running.add(batch);
      }
    }
  }
  std::vector<FieldStatistics> fields;
  fields.reserve(moments.size());
  for (const auto& [field, running] : moments) {
    fields.push_back(running.result(field == options.target));
  }
  return fields;
}

class StandardizedModel final : public ModelWrapper {
 public:
  StandardizedModel(std::shared_ptr<Model> model, std::vector<FieldStatistics> fields)
      : ModelWrapper(std::move(model)), fields_(std::move(fields)) {}

  ModelOutput forward(const Batch& batch) override {
    Batch scaled = batch;
    for (const FieldStatistics& each : fields_) {
      if (!each.is_target || batch.contains(each.field)) {
        scaled.set(each.field, (fitting(batch[each.field], each) - each.mean) / each.deviation);
      }
    }
    ModelOutput output = ModelWrapper::forward(scaled);
    if (const auto target = std::ranges::find(fields_, true, &FieldStatistics::is_target); target != fields_.end()) {
      const auto restored = [&](const at::Tensor& values) {
        // The deviation may have no dimensions, and would then not widen bfloat16 predictions.
        return values.defined() ? (values.to(target->mean.dtype()) * target->deviation) + target->mean : values;
      };
      output.predictions = restored(output.predictions);
      output.labels =
          output.labels.is_same(scaled.find(target->field)) ? batch.find(target->field) : restored(output.labels);
    }
    return output;
  }

  TensorDict named_buffers() const override {
    TensorDict buffers = ModelWrapper::named_buffers();
    for (const FieldStatistics& each : fields_) {
      buffers.set(each.name() + std::string(kMeanSuffix), each.mean);
      buffers.set(each.name() + ".std", each.deviation);
    }
    return buffers;
  }

 private:
  /// Broadcasting would hide a field of one feature where several were measured.
  static at::Tensor fitting(const at::Tensor& values, const FieldStatistics& statistics) {
    const int64_t dims = statistics.mean.dim();
    if (dims > 0 && (values.dim() <= dims || values.size(-dims) != statistics.mean.size(0))) {
      throw DataError(fmt::format("'{}' is {}, but the standardiser was fitted to {} features", statistics.field,
                                  describe(values), statistics.mean.size(0)));
    }
    return values;
  }

  std::vector<FieldStatistics> fields_;
};

std::shared_ptr<Model> with_statistics(std::shared_ptr<Model> model, std::vector<FieldStatistics> fields) {
  if (!model || find_second_base<SelfSaving>(*model) != nullptr) {
    throw ArgumentError(
        model ? "a model that saves its own files cannot be standardised, since they would lack the statistics"
              : "the model to standardise is null");
  }
  const at::Device device = device_of(*model);
  for (FieldStatistics& each : fields) {
    each.mean = each.mean.to(device);
    each.deviation = each.deviation.to(device);
  }
  return std::make_shared<StandardizedModel>(std::move(model), std::move(fields));
}

}  // namespace

std::shared_ptr<Model> standardized(std::shared_ptr<Model> model, const Dataset& train_dataset,
                                    const StandardizeOptions& options) {
  const AutogradScope autograd;  // Statistics made under the host's InferenceMode could not be trained with.
  return with_statistics(std::move(model), measure_fields(train_dataset, options));
}

std::shared_ptr<Model> load_standardized(std::shared_ptr<Model> model, const std::filesystem::path& path) {
  const AutogradScope autograd;
  const TensorDict saved = read_weights_file(path);
  std::vector<FieldStatistics> fields;
  for (const auto& [name, mean] : saved) {
    for (const std::string_view prefix : {kInputStatistics, kTargetStatistics}) {
      if (name.starts_with(prefix) && name.ends_with(kMeanSuffix)) {
        const std::string stem = name.substr(0, name.size() - kMeanSuffix.size());
        fields.push_back({stem.substr(std::min(prefix.size(), stem.size())), prefix == kTargetStatistics, mean.clone(),
                          saved[stem + ".std"].clone()});
      }
    }
  }
  if (fields.empty()) {
    throw ModelError(fmt::format("'{}' has no standardiser's statistics; use load_weights for it", to_utf8(path)));
  }
  std::shared_ptr<Model> result = with_statistics(std::move(model), std::move(fields));
  load_state_dict(*result, saved);
  return result;
}

}  // namespace stoker
