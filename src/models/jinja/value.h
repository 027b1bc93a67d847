#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/core/error.h>

namespace stoker::models::jinja {

/// Gives the reason alone. `Template` adds the line.
class TemplateError : public DataError {
 public:
  using DataError::DataError;
};

class Value;
using List = std::vector<Value>;
/// It keeps the order of its entries, as Python's does.
using Dict = std::vector<std::pair<Value, Value>>;

struct Arguments;
using Function = std::function<Value(const Arguments& arguments)>;

/// Holds a Python value. It is cheap to copy, and only a namespace ever changes.
class Value {
 public:
  enum class Kind : uint8_t {
    Undefined,
    None,
    Boolean,
    Integer,
    Float,
    String,
    List,
    Tuple,
    Dict,
    Namespace,
    Function
  };

  Value() = default;
  Value(std::nullptr_t) : kind_(Kind::None) {}
  Value(bool value) : kind_(Kind::Boolean), data_(int64_t{value ? 1 : 0}) {}
  Value(int64_t value) : kind_(Kind::Integer), data_(value) {}
  Value(double value) : kind_(Kind::Float), data_(value) {}
  Value(std::string text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items, Kind kind = Kind::List);
  /// Where a key comes twice, `find` gives the later value.
  Value(Dict entries, Kind kind = Kind::Dict);
  /// `self` is the value that a method holds on to.
  Value(Function function, const Value& self);

  /// `name` is for the error that a use of it causes.
  static Value undefined(std::string_view name);
  static Value from_json(const nlohmann::ordered_json& json);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return !is(Kind::Undefined); }
  bool is_given() const { return is_defined() && !is(Kind::None); }
  bool is_whole() const { return is(Kind::Boolean) || is(Kind::Integer); }
  bool is_number() const { return is_whole() || is(Kind::Float); }
  bool is_list() const { return is(Kind::List) || is(Kind::Tuple); }
  bool is_true() const;

  // Each of these throws for a value of another kind.
  int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const List& list() const;
  const Dict& dict() const;
  Value call(const Arguments& arguments) const;
  void set_attribute(const std::string& name, const Value& value) const;

  /// Returns null if a dictionary or a namespace lacks the key.
  const Value* find(const Value& key) const;
  /// Returns what a loop goes through: a list's items, a dictionary's keys or a text's characters.
  List items() const;
  /// Estimates the memory that it and its contents would take if they shared nothing.
  size_t bytes() const { return bytes_; }

  [[noreturn]] void refuse_as(std::string_view wanted) const;
  bool operator==(const Value& other) const;

 private:
  void count_content(const Value& content);

  Kind kind_ = Kind::Undefined;
  std::variant<int64_t, double, std::shared_ptr<const std::string>, std::shared_ptr<const List>, std::shared_ptr<Dict>,
               std::shared_ptr<const Function>>
      data_;
  size_t bytes_ = 0;
  size_t depth_ = 0;
};

struct Arguments {
  List positional{};
  Dict named{};

  /// Returns a value for each of `names`, which is undefined if it was not given. Any other argument is an error.
  List bind(std::string_view function, const std::vector<std::string_view>& names) const;
};

/// Throws if a value of that size is over the limit.
void check_value_size(size_t bytes);

}  // namespace stoker::models::jinja
