#include <algorithm>
#include <utility>

#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "eval/choices.h"

namespace stoker {
namespace {

class CountedConfusions final : public ConfusionMatrix {
 public:
  CountedConfusions(std::vector<std::string> names, const ClassOptions& options)
      : names_(std::move(names)),
        options_(options),
        counts_(at::zeros({std::ssize(names_), std::ssize(names_)}, at::kLong)) {}

  void reset() override {
    readbacks_.clear();
    counts_.zero_();
  }

  void update(const ModelOutput& output, const Batch& batch) override {
    const Choices choices = choices_of(output, batch, options_, "confusion_matrix", readbacks_);
    readbacks_.add({{"predicted", choices.predicted}, {"labels", choices.labels}}, [this](const TensorDict& read) {
      count(read["predicted"].cpu().contiguous(), read["labels"].cpu().contiguous());
    });
  }

  Metrics compute() const override {
    readbacks_.finish();
    return {};
  }

  at::Tensor counts() const override {
    readbacks_.finish();
    return counts_.clone();
  }

  const std::vector<std::string>& class_names() const override { return names_; }

  std::optional<SavedState> sums() const override { return SavedState{.tensors = {{"counts", counts()}}}; }
  void add_sums(const SavedState& sums) override { counts_.add_(sums.tensors["counts"]); }

 private:
  void count(const at::Tensor& predicted, const at::Tensor& labels) {
    const int64_t classes = counts_.size(0);
    auto* const cells = counts_.mutable_data_ptr<int64_t>();
    const auto* const guesses = predicted.const_data_ptr<int64_t>();
    for (size_t i = 0; const int64_t label : at::IntArrayRef(labels.const_data_ptr<int64_t>(), labels.numel())) {
      const int64_t guess = guesses[i++];
      if (label == options_.ignore_index) {
        continue;
      }
      if (label < 0 || label >= classes || guess < 0 || guess >= classes) {
        throw ModelError(
            fmt::format("confusion_matrix has the classes 0 to {}, but got the label {} with the prediction {}",
                        classes - 1, label, guess));
      }
      ++cells[(label * classes) + guess];
    }
  }

  std::vector<std::string> names_;
  ClassOptions options_;
  at::Tensor counts_;
  mutable ReadbackQueue readbacks_;
};

size_t checked_class_count(int64_t count) {
  constexpr double kMostClasses = 10'000;  // The matrix then takes 800 MB.
  return static_cast<size_t>(Range::between(1, kMostClasses).check("confusion_matrix's number of classes", count));
}

}  // namespace

std::shared_ptr<ConfusionMatrix> confusion_matrix(std::vector<std::string> class_names, const ClassOptions& options) {
  checked_class_count(std::ssize(class_names));
  return std::make_shared<CountedConfusions>(std::move(class_names), options);
}

std::shared_ptr<ConfusionMatrix> confusion_matrix(int64_t num_classes, const ClassOptions& options) {
  std::vector<std::string> names(checked_class_count(num_classes));
  std::ranges::generate(names, [next = 0]() mutable { return std::to_string(next++); });
  return confusion_matrix(std::move(names), options);
}

}  // namespace stoker
