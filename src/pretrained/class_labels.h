#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pretrained/model_loader.h"

namespace stoker::models {

/// Returns "LABEL_0", "LABEL_1" and so on, which `transformers` uses for labels that have no names.
std::vector<std::string> numbered_labels(size_t count);
/// Reads id2label, or else numbers as many labels as num_labels says.
std::vector<std::string> read_labels(ConfigReader& reader);
/// Returns the values of problem_type, in the order of `ProblemType`.
std::vector<std::string> problem_type_names();
/// Sets id2label and label2id.
void write_labels(const std::vector<std::string>& labels, nlohmann::json& config);
void check_distinct_labels(const std::vector<std::string>& labels);

/// Returns the row of the saved head for each wanted label, or nothing where that head is for other labels.
std::optional<std::vector<int64_t>> saved_head_rows(const std::vector<std::string>& saved,
                                                    const std::vector<std::string>& wanted);

struct ClassifierHead {
  std::string name{};
  /// The head is for this task only if the name of the class that saved it ends in this.
  std::string class_suffix{};
  std::vector<std::string> saved_labels{};
  std::vector<std::string> labels{};
};

/// Puts the saved head's rows in the order of `head.labels`, or takes the head out of `weights` if it is for others.
void fit_head(ModelLoader& loader, TensorDict& weights, const ClassifierHead& head);

}  // namespace stoker::models
