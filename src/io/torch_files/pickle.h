#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace stoker {

/// Describes one object of a pickle. Values may be shared, and may contain themselves.
struct PickleValue {
  enum class Kind : uint8_t {
    /// None, a float, or an integer beyond 64 bits.
    Other,
    Integer,
    /// A `str` or `bytes`.
    Text,
    /// A class or a function, whose `text` is its dotted name.
    Global,
    /// A tuple, a list or a set.
    Sequence,
    Dict,
    /// What Python would get by calling `callee` with `arguments`.
    Call,
    /// What the reader of the file is to supply, as `arguments` describe it.
    PersistentId,
  };

  Kind kind = Kind::Other;
  int64_t integer = 0;
  std::string text{};
  std::vector<const PickleValue*> items{};
  /// These are the keys and values of a dict, or of a call's result such as an `OrderedDict`.
  std::vector<std::pair<const PickleValue*, const PickleValue*>> entries{};
  const PickleValue* callee = nullptr;
  const PickleValue* arguments = nullptr;
  /// This holds an object's attributes.
  const PickleValue* state = nullptr;
};

/// Reads a pickle of protocol 2 to 5 as plain data. It imports nothing and calls nothing, so no file can run code.
class Pickle {
 public:
  static constexpr uint64_t kMaxBytes = 100'000'000;
  static constexpr int64_t kMaxOpcodes = 5'000'000;

  /// Takes one pickle from the front of `bytes`. Throws an `IoError` that gives the reason, but no file name.
  explicit Pickle(std::string_view& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  /// Returns every value, wherever it is nested.
  const std::deque<PickleValue>& values() const { return values_; }

 private:
  bool read_literal(char code);
  bool read_container(char code);
  bool read_object(char code);
  bool read_stack_or_memo(char code);

  std::string_view take(uint64_t count);
  uint64_t take_unsigned(size_t bytes);
  std::string_view take_line();

  void push(PickleValue value);
  void push_signed(size_t bytes);
  void push_global(std::string_view module, std::string_view name);
  PickleValue& top();
  PickleValue& pop();
  std::vector<const PickleValue*> pop(size_t count);
  std::vector<const PickleValue*> pop_to_mark();
  void set_items(const std::vector<const PickleValue*>& keys_and_values);

  std::string_view rest_;
  std::deque<PickleValue> values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickleValue*> memo_;
  const PickleValue* root_ = nullptr;
};

}  // namespace stoker
