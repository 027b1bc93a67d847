#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/json_object.h>

namespace stoker {

enum class FeatureKind : uint8_t {
  /// Ids, batched as int64.
  Categorical,
  /// Quantities, batched as float32.
  Continuous,
  /// Not a model's input, such as a time or a key. It is batched without rounding, as int64 or float64.
  Other,
};

/// The tag of the feature that holds the items to recommend.
inline constexpr const char* kItemIdTag = "item_id";

/// One column of the data, and one field of a batch.
struct Feature {
  std::string name{};
  FeatureKind kind = FeatureKind::Categorical;
  /// A list is batched as rows by the longest, padded on the right with 0, beside the field `length_name()`.
  bool is_list = false;
  /// A categorical feature's ids run from 0 up to, but not including, this. 0 where it is not known.
  int64_t cardinality = 0;
  std::vector<std::string> tags{};

  /// "categorical", "continuous" and "list" follow the fields above, and "item_id" is the same as "item" with "id".
  bool has_tag(std::string_view tag) const;
  std::string length_name() const { return name + "_length"; }
  bool operator==(const Feature&) const = default;
};

/// The features of a data set, in order.
class Schema {
 public:
  Schema() = default;
  /// Throws where a name is empty or repeated, or is that of a list's lengths.
  explicit Schema(std::vector<Feature> features);

  /// Both use the form of Merlin's `schema.json`. For files, see <stoker/io/schema.h>.
  static Schema from_json(const JsonObject& object);
  JsonObject to_json() const;

  /// Throws, suggesting the nearest name, where `name` is absent.
  const Feature& operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  /// The categorical feature with `kItemIdTag`, or among several the one that is a list. Throws where there is no
  /// such one.
  const Feature& item_id() const;

  /// In the order of `names`. Throws where one is absent.
  Schema select_by_name(const std::vector<std::string>& names) const;
  Schema select_by_tag(std::string_view tag) const;
  Schema excluding_by_name(const std::vector<std::string>& names) const;
  Schema excluding_by_tag(std::string_view tag) const;

  const std::vector<Feature>& features() const { return features_; }
  std::vector<std::string> names() const;
  size_t size() const { return features_.size(); }
  bool empty() const { return features_.empty(); }
  auto begin() const { return features_.begin(); }
  auto end() const { return features_.end(); }
  bool operator==(const Schema&) const = default;

 private:
  std::vector<Feature> features_;
};

}  // namespace stoker
