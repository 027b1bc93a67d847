#include <cmath>
#include <vector>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "core/tensors/label_shapes.h"
#include "eval/single_metric.h"
#include "kernels/label_range.h"

namespace stoker {
namespace {

/// Holds the counts above one threshold.
struct CurvePoint {
  double positives = 0;
  double negatives = 0;
};
/// It starts at no samples, and ends at all.
using Curve = std::vector<CurvePoint>;

double area_under_roc(const Curve& curve) {
  double area = 0;
  for (size_t i = 1; i < curve.size(); ++i) {
    area += (curve[i].negatives - curve[i - 1].negatives) * (curve[i].positives + curve[i - 1].positives) / 2;
  }
  return area / (curve.back().positives * curve.back().negatives);
}

double mean_precision(const Curve& curve) {
  double sum = 0;
  for (size_t i = 1; i < curve.size(); ++i) {
    sum +=
        (curve[i].positives - curve[i - 1].positives) * curve[i].positives / (curve[i].positives + curve[i].negatives);
  }
  return sum / curve.back().positives;
}

/// `truth` is 1, 0, or -1 for an ignored label. Equal scores make one point, so their order does not matter.
Curve curve_of(const at::Tensor& scores, const at::Tensor& truth) {
  const auto [sorted, order] = scores.masked_select(truth.ge(0)).sort(0, /*descending=*/true);
  const at::Tensor sorted_truth = truth.masked_select(truth.ge(0)).index_select(0, order);
  const auto* const values = sorted.const_data_ptr<double>();
  const auto* const is_positive = sorted_truth.const_data_ptr<int8_t>();
  Curve curve(1);
  for (int64_t i = 0; i < sorted.numel(); ++i) {
    if (i == 0 || values[i] != values[i - 1]) {
      curve.push_back(curve.back());
    }
    ++(is_positive[i] == 1 ? curve.back().positives : curve.back().negatives);
  }
  return curve;
}

class CurveMetric final : public SingleMetric {
 public:
  using Area = double (*)(const Curve&);

  CurveMetric(std::string_view name, Area area, const CurveOptions& options)
      : SingleMetric(name, Better::Greater), area_(area), options_(options) {}

  void update(const ModelOutput& output, const Batch& batch) override {
    require_predictions_and_labels({.predictions = output.predictions, .labels = output.labels}, batch, name());
    const at::Tensor& scores = output.predictions;
    const bool is_binary = scores.numel() == output.labels.numel();
    const at::Tensor labels = is_binary ? labels_in_shape(output.labels, scores.sizes(), scores, name())
                                        : class_labels(output.labels, scores, options_.class_dim, name());
    readbacks().add({{"scores", scores}, {"labels", labels}}, [this, is_binary](const TensorDict& read) {
      const at::Tensor wide = read["scores"].cpu().to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
      is_binary ? keep_binary(wide, read["labels"].cpu().to(at::kDouble)) : keep_classes(wide, read["labels"].cpu());
    });
  }

  void add_sums(const SavedState& sums) override {
    if (sums.tensors.contains("scores")) {
      keep(sums.tensors["scores"], sums.tensors["truth"]);
    }
  }

 private:
  /// Only [samples, labels] has several labels for a sample. A mask, or a sequence of more dimensions, has one kind.
  void keep_binary(const at::Tensor& scores, const at::Tensor& labels) {
    const at::Tensor is_ignored = labels.eq(options_.ignore_index);
    if (!labels.eq(0).logical_or(labels.eq(1)).logical_or(is_ignored).all().item<bool>()) {
      throw ModelError(fmt::format("{} has one score for each label, but the labels are not all 0 or 1", name()));
    }
    const int64_t columns = scores.dim() == 2 ? scores.size(1) : 1;
    keep(scores.reshape({-1, columns}), labels.masked_fill(is_ignored, -1).to(at::kChar).reshape({-1, columns}));
  }

  void keep_classes(const at::Tensor& scores, const at::Tensor& labels) {
    const int64_t classes = scores.size(options_.class_dim);
    if (const std::optional<int64_t> label = first_out_of_range(labels, classes, options_.ignore_index)) {
      throw ModelError(fmt::format("{} got the label {}, but has classes from 0 to {}", name(), *label, classes - 1));
    }
    const at::Tensor counted = labels.ne(options_.ignore_index);
    const at::Tensor rows = scores.movedim(options_.class_dim, -1).index({counted});
    const at::Tensor truth = labels.masked_select(counted).unsqueeze(1).eq(at::arange(classes)).to(at::kChar);
    const int64_t first = classes == 2 ? 1 : 0;
    keep((options_.from_logits ? rows.log_softmax(1) : rows).slice(1, first), truth.slice(1, first));
  }

  void keep(const at::Tensor& scores, const at::Tensor& truth) {
    if (!scores_.empty() && scores_.front().size(1) != scores.size(1)) {
      throw ModelError(fmt::format("{} needs the same classes in every batch, but got {} and then {}", name(),
                                   scores_.front().size(1), scores.size(1)));
    }
    scores_.push_back(scores);
    truth_.push_back(truth);
  }

  SavedState saved_sums() const override {
    return scores_.empty() ? SavedState()
                           : SavedState{.tensors = {{"scores", at::cat(scores_)}, {"truth", at::cat(truth_)}}};
  }

  void clear_sums() override {
    scores_.clear();
    truth_.clear();
  }

  /// A class for which the area is undefined, such as one that never occurs, is left out of the mean.
  double value() const override {
    const TensorDict all = saved_sums().tensors;
    if (all.empty() || all["scores"].isnan().logical_and(all["truth"].ge(0)).any().item<bool>()) {
      return NAN;
    }
    double sum = 0;
    double count = 0;
    for (int64_t column = 0; column < all["scores"].size(1); ++column) {
      if (const double area = area_(curve_of(all["scores"].select(1, column), all["truth"].select(1, column)));
          !std::isnan(area)) {
        sum += area;
        ++count;
      }
    }
    return count > 0 ? sum / count : NAN;
  }

  Area area_;
  CurveOptions options_;
  /// Each batch has a [rows, columns] tensor in both.
  std::vector<at::Tensor> scores_;
  std::vector<at::Tensor> truth_;
};

}  // namespace

std::shared_ptr<Metric> roc_auc(const CurveOptions& options) {
  return std::make_shared<CurveMetric>("roc_auc", area_under_roc, options);
}

std::shared_ptr<Metric> average_precision(const CurveOptions& options) {
  return std::make_shared<CurveMetric>("average_precision", mean_precision, options);
}

}  // namespace stoker
