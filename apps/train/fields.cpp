#include "train/fields.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/io/arrays.h>

#include "common/words.h"

namespace app {
namespace {

using stoker::TensorDict;

std::vector<std::string> files_of(const std::string& source) {
  std::error_code absent;
  return std::filesystem::exists(source, absent) ? std::vector{source} : split_at_commas(source);
}

const char* flag_of(Split split) {
  if (split == Split::Predict) {
    return "--predict_file";
  }
  return split == Split::Train ? "--train" : "--eval";
}

TensorDict load_all(const std::string& source, const stoker::Logger& logger) {
  TensorDict arrays;
  for (const std::string& file : files_of(source)) {
    for (const auto& [name, array] : stoker::load_arrays(file, {.logger = logger})) {
      if (arrays.contains(name)) {
        throw stoker::DataError(fmt::format("'{}' has two arrays named '{}'", source, name));
      }
      arrays.set(name, array);
    }
  }
  return arrays;
}

/// Returns "x" for "x_train" or "train_x" if `word` is "train", and otherwise an empty text.
std::string without_split(const std::string& name, const std::string& word) {
  if (lower_case(name).ends_with("_" + word)) {
    return name.substr(0, name.size() - word.size() - 1);
  }
  return lower_case(name).starts_with(word + "_") ? name.substr(word.size() + 1) : "";
}

/// One file may hold several splits, as Keras's mnist.npz does. If it has only one, that serves for any flag.
TensorDict choose_split(const TensorDict& arrays, Split split, const stoker::Logger& logger) {
  std::vector<std::string> words = {"val", "valid", "validation", "eval", "test", "train"};
  if (split == Split::Train) {
    std::ranges::reverse(words);
  } else if (split == Split::Predict) {
    words.insert(words.begin(), "test");
  }
  const std::vector<std::string> names = arrays.names();
  const auto has_word = [](const std::string& name, const std::string& word) {
    return !without_split(name, word).empty();
  };
  const auto found = std::ranges::find_if(words, [&](const std::string& word) {
    return std::ranges::any_of(names, [&](const std::string& name) { return has_word(name, word); });
  });
  if (found == words.end()) {
    return arrays;
  }
  logger.info(fmt::format("{} takes the arrays of the split '{}'", flag_of(split), *found));
  TensorDict chosen;
  for (const auto& [name, array] : arrays) {
    if (has_word(name, *found)) {
      chosen.set(without_split(name, *found), array);
    } else if (std::ranges::none_of(words, std::bind_front(has_word, name)) && !chosen.contains(name)) {
      chosen.set(name, array);
    }
  }
  return chosen;
}

at::Tensor as_input(const at::Tensor& array, const stoker::ExportedInput& input, const stoker::Logger& logger) {
  if (array.scalar_type() == at::kByte && at::isFloatingType(input.dtype) && input.shape.size() > 2) {
    logger.warn(fmt::format("the array for '{}' is uint8, which the model gets unscaled, from 0 to 255", input.name));
  }
  // Grey images are often saved without their one channel, and a single feature as a vector.
  const bool lacks_channel = array.dim() > 0 && array.dim() + 1 == std::ssize(input.shape) && input.shape[1] == 1;
  return lacks_channel ? array.unsqueeze(1) : array;
}

/// Hands out the arrays, and remembers which are left.
class ArrayPicker {
 public:
  explicit ArrayPicker(TensorDict arrays) : arrays_(std::move(arrays)) {}

  /// An array with exactly that name comes before one in another letter case.
  at::Tensor take(const std::string& name) {
    return arrays_.contains(name) ? take_exact(name)
                                  : take_if([&](const std::string& each) { return each == lower_case(name); });
  }

  /// `fits` gets names in lower case. Returns an undefined tensor unless exactly one fits.
  at::Tensor take_if(const std::function<bool(const std::string&)>& fits) {
    std::vector<std::string> names = arrays_.names();
    std::erase_if(names, [&](const std::string& name) { return !fits(lower_case(name)); });
    return names.size() == 1 ? take_exact(names.front()) : at::Tensor();
  }

  std::vector<std::string> left() const {
    std::vector<std::string> names = arrays_.names();
    std::erase_if(names, [&](const std::string& name) { return taken_.contains(name); });
    return names;
  }

 private:
  at::Tensor take_exact(const std::string& name) {
    taken_.insert(name);
    return arrays_[name];
  }

  TensorDict arrays_;
  std::set<std::string> taken_;
};

}  // namespace

bool is_label_name(const std::string& name) {
  return name == "label" || name == "labels" || name == "target" || name == "targets" || name == "y";
}

bool holds_arrays(const std::string& source) {
  const std::string extension = extension_of(source);
  std::error_code absent;
  return extension == ".npy" || extension == ".npz" || extension == ".safetensors" ||
         std::filesystem::is_directory(source, absent);
}

TensorDict read_array_fields(const std::string& source, Split split, const WantedFields& wanted,
                             const stoker::Logger& logger) {
  const TensorDict all = load_all(source, logger);
  const bool has_first_input = !wanted.inputs.empty() && all.contains(wanted.inputs.front().name);
  ArrayPicker arrays(has_first_input ? all : choose_split(all, split, logger));
  TensorDict fields;
  const auto fill = [&](const std::string& name, const at::Tensor& array) {
    if (array.defined() && !fields.contains(name)) {
      fields.set(name, array);
    }
  };
  for (const stoker::ExportedInput& input : wanted.inputs) {
    fill(input.name, arrays.take(input.name));
  }
  fill(wanted.label_name, arrays.take(wanted.label_name));
  if (!fields.contains(wanted.label_name)) {  // `numpy.savez(file, x, y)` names the labels arr_1.
    fill(wanted.label_name,
         arrays.take_if([](const std::string& name) { return is_label_name(name) || name == "arr_1"; }));
  }
  if (!wanted.inputs.empty() && !fields.contains(wanted.inputs.front().name)) {
    const std::vector<std::string> left = arrays.left();
    fill(wanted.inputs.front().name,
         left.size() == 1 ? arrays.take(left.front())
                          : arrays.take_if([](const std::string& name) { return name == "inputs" || name == "x"; }));
  }
  for (const stoker::ExportedInput& input : wanted.inputs) {
    if (is_label_name(lower_case(input.name))) {
      fill(input.name, fields.find(wanted.label_name));
    }
    if (!fields.contains(input.name) && (split != Split::Predict || fields.empty())) {
      throw stoker::DataError(fmt::format("'{}' has no array for the model's argument '{}'; it has {}", source,
                                          input.name, stoker::describe(all)));
    }
    if (fields.contains(input.name)) {
      fields.set(input.name, as_input(fields[input.name], input, logger));
    }
  }
  if (wanted.needs_labels && split != Split::Predict && !fields.contains(wanted.label_name)) {
    throw stoker::DataError(
        fmt::format("'{}' has no array of numbers '{}' for the loss; name one of {} with --label_names", source,
                    wanted.label_name, stoker::describe(all)));
  }
  if (const std::vector<std::string> unused = arrays.left(); !unused.empty()) {
    logger.warn(fmt::format("the model has no argument for these arrays of '{}', so they are not used: {}", source,
                            fmt::join(unused, ", ")));
  }
  return fields;
}

}  // namespace app
