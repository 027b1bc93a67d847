#include <algorithm>
#include <cmath>
#include <iterator>
#include <tuple>

#include "core/messages/text.h"
#include "eval/choices.h"
#include "eval/single_metric.h"

namespace stoker {
namespace {

struct Tag {
  /// This is 'O', 'B', 'I', 'E' or 'S'.
  char place = 'O';
  std::string type{};

  static Tag parse(const std::string& label) {
    const bool has_type = label.size() > 2 && label[1] == '-';
    const char place = label.size() == 1 || has_type ? to_lower(label).front() : '?';
    const size_t found = std::string_view("obieslu").find(place);
    if (found == std::string_view::npos || (place == 'o' && has_type)) {
      throw ArgumentError(
          fmt::format("entity_f1 needs labels such as O, B-PER and I-PER, but one is '{}'", shorten(label)));
    }
    return {"OBIESES"[found], has_type ? label.substr(2) : ""};  // BILOU has other letters for the last two.
  }

  bool continues(const Tag& before) const {
    return (place == 'I' || place == 'E') && (before.place == 'B' || before.place == 'I') && type == before.type;
  }
};

/// Holds an entity's first position, its last, and its type.
using Entity = std::tuple<size_t, size_t, std::string_view>;

/// As in the CoNLL evaluation, a tag that continues nothing starts an entity.
std::vector<Entity> find_entities(const std::vector<const Tag*>& tags) {
  std::vector<Entity> entities;
  for (size_t i = 0; i < tags.size(); ++i) {
    if (i > 0 && tags[i]->continues(*tags[i - 1])) {
      std::get<1>(entities.back()) = i;
    } else if (tags[i]->place != 'O') {
      entities.emplace_back(i, i, tags[i]->type);
    }
  }
  return entities;
}

class EntityF1 final : public SingleMetric {
 public:
  explicit EntityF1(const std::vector<std::string>& labels) : SingleMetric("entity_f1", Better::Greater) {
    std::ranges::transform(labels, std::back_inserter(tags_), Tag::parse);
  }

  void update(const ModelOutput& output, const Batch& batch) override {
    const Choices choices = choices_of(output, batch, {}, name(), readbacks());
    if (choices.labels.dim() != 2) {
      throw ModelError(fmt::format("entity_f1 needs a label for each token of each row, but got {}", describe(output)));
    }
    readbacks().add({{"predicted", choices.predicted}, {"labels", choices.labels}}, [this](const TensorDict& read) {
      count(read["predicted"].to(at::kCPU, at::kLong), read["labels"].to(at::kCPU, at::kLong));
    });
  }

  void add_sums(const SavedState& sums) override {
    correct_ += sums.values.get<double>("correct");
    predicted_ += sums.values.get<double>("predicted");
    labelled_ += sums.values.get<double>("labelled");
  }

 private:
  const Tag* tag_of(int64_t id) const {
    if (id < 0 || id >= std::ssize(tags_)) {
      throw ModelError(fmt::format("entity_f1 got the class {}, but has only {} labels", id, tags_.size()));
    }
    return &tags_[static_cast<size_t>(id)];
  }

  void count(const at::Tensor& predicted, const at::Tensor& labels) {
    const auto guesses = predicted.accessor<int64_t, 2>();
    const auto truths = labels.accessor<int64_t, 2>();
    for (int64_t row = 0; row < labels.size(0); ++row) {
      std::vector<const Tag*> guessed;
      std::vector<const Tag*> right;
      for (int64_t column = 0; column < labels.size(1); ++column) {
        if (truths[row][column] != kIgnoreIndex) {
          guessed.push_back(tag_of(guesses[row][column]));
          right.push_back(tag_of(truths[row][column]));
        }
      }
      const std::vector<Entity> wanted = find_entities(right);
      labelled_ += static_cast<double>(wanted.size());
      for (const Entity& entity : find_entities(guessed)) {
        ++predicted_;
        correct_ += std::ranges::binary_search(wanted, entity) ? 1 : 0;
      }
    }
  }

  double correct_among(double total) const { return total > 0 ? correct_ / total : 0; }

  SavedState saved_sums() const override {
    return {.values = {{"correct", correct_}, {"predicted", predicted_}, {"labelled", labelled_}}};
  }
  void clear_sums() override { correct_ = predicted_ = labelled_ = 0; }
  double value() const override { return correct_among((predicted_ + labelled_) / 2); }
  Metrics parts() const override {
    return {{"entity_precision", correct_among(predicted_)}, {"entity_recall", correct_among(labelled_)}};
  }
  bool is_part(std::string_view part) const override { return part == "entity_precision" || part == "entity_recall"; }

  std::vector<Tag> tags_;
  double correct_ = 0;
  double predicted_ = 0;
  double labelled_ = 0;
};

}  // namespace

std::shared_ptr<Metric> entity_f1(const std::vector<std::string>& labels) {
  return std::make_shared<EntityF1>(labels);
}

}  // namespace stoker
