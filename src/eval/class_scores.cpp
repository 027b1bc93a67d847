#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "eval/choices.h"
#include "eval/single_metric.h"

namespace stoker {
namespace {

struct ClassCounts {
  double predicted = 0;
  double labelled = 0;
  double both = 0;

  void add(bool is_predicted, bool is_labelled) {
    predicted += static_cast<double>(is_predicted);
    labelled += static_cast<double>(is_labelled);
    both += static_cast<double>(is_predicted && is_labelled);
  }
  double precision() const { return both > 0 ? both / predicted : 0; }
  double recall() const { return both > 0 ? both / labelled : 0; }
  double f1() const { return both > 0 ? 2 * both / (predicted + labelled) : 0; }
  double iou() const { return both > 0 ? both / (predicted + labelled - both) : 0; }
};

class ClassScore final : public SingleMetric {
 public:
  using Formula = double (ClassCounts::*)() const;

  ClassScore(std::string_view name, Formula formula, ClassScoreOptions options)
      : SingleMetric(name, Better::Greater), formula_(formula), options_(std::move(options)) {}

  void update(const ModelOutput& output, const Batch& batch) override {
    const Choices choices = choices_of(output, batch, options_.classes, name(), readbacks());
    const bool is_multi_label = choices.are_yes_or_no && choices.labels.dim() == 2 && choices.labels.size(1) > 1 &&
                                options_.average != Average::Binary;
    readbacks().add({{"predicted", choices.predicted}, {"labels", choices.labels}},
                    [this, is_multi_label](const TensorDict& read) {
                      count(read["predicted"].cpu().contiguous(), read["labels"].cpu().contiguous(), is_multi_label);
                    });
  }

  void add_sums(const SavedState& sums) override {
    const auto rows = sums.values.get<std::vector<double>>("classes");
    for (size_t i = 0; i < rows.size(); i += 4) {
      ClassCounts& counts = classes_[static_cast<int64_t>(rows[i])];
      counts.predicted += rows[i + 1];
      counts.labelled += rows[i + 2];
      counts.both += rows[i + 3];
    }
  }

 private:
  double score(const ClassCounts& counts) const { return (counts.*formula_)(); }
  std::string name_for(const std::string& class_name) const { return fmt::format("{}_{}", name(), class_name); }

  void count(const at::Tensor& predicted, const at::Tensor& labels, bool is_multi_label) {
    for (int64_t i = 0; i < labels.numel(); ++i) {
      const int64_t guess = predicted.const_data_ptr<int64_t>()[i];
      const int64_t label = labels.const_data_ptr<int64_t>()[i];
      if (label == options_.classes.ignore_index) {
        continue;
      }
      if (is_multi_label) {
        classes_[i % labels.size(1)].add(guess == 1, label == 1);
      } else {
        classes_[guess].add(true, guess == label);
        classes_[label].add(false, guess != label);
      }
    }
  }

  SavedState saved_sums() const override {
    std::vector<double> rows;
    for (const auto& [label, counts] : classes_) {
      rows.insert(rows.end(), {static_cast<double>(label), counts.predicted, counts.labelled, counts.both});
    }
    return {.values = {{"classes", rows}}};
  }

  void clear_sums() override { classes_.clear(); }

  double value() const override {
    if (classes_.empty()) {
      return NAN;
    }
    ClassCounts all;
    double plain_sum = 0;
    double weighted_sum = 0;
    for (const auto& [label, counts] : classes_) {
      all = {.predicted = all.predicted + counts.predicted,
             .labelled = all.labelled + counts.labelled,
             .both = all.both + counts.both};
      plain_sum += score(counts);
      weighted_sum += score(counts) * counts.labelled;
    }
    switch (options_.average) {
      case Average::Micro:
        return score(all);
      case Average::Weighted:
        return all.labelled > 0 ? weighted_sum / all.labelled : 0;
      case Average::Binary:
        return classes_.contains(1) ? score(classes_.at(1)) : 0;
      case Average::Macro:
        break;
    }
    return plain_sum / static_cast<double>(classes_.size());
  }

  Metrics parts() const override {
    Metrics scores;
    for (const auto& [label, counts] : classes_) {
      if (label >= 0 && label < std::ssize(options_.class_names)) {
        scores[name_for(options_.class_names[static_cast<size_t>(label)])] = score(counts);
      }
    }
    return scores;
  }

  bool is_part(std::string_view part) const override {
    return std::ranges::any_of(options_.class_names, [&](const std::string& each) { return name_for(each) == part; });
  }

  Formula formula_;
  ClassScoreOptions options_;
  std::map<int64_t, ClassCounts> classes_;
};

}  // namespace

std::shared_ptr<Metric> precision(const ClassScoreOptions& options) {
  return std::make_shared<ClassScore>("precision", &ClassCounts::precision, options);
}

std::shared_ptr<Metric> recall(const ClassScoreOptions& options) {
  return std::make_shared<ClassScore>("recall", &ClassCounts::recall, options);
}

std::shared_ptr<Metric> f1(const ClassScoreOptions& options) {
  return std::make_shared<ClassScore>("f1", &ClassCounts::f1, options);
}

std::shared_ptr<Metric> iou(const ClassScoreOptions& options) {
  return std::make_shared<ClassScore>("iou", &ClassCounts::iou, options);
}

std::shared_ptr<Metric> dice(const ClassScoreOptions& options) {
  return std::make_shared<ClassScore>("dice", &ClassCounts::f1, options);
}

}  // namespace stoker
