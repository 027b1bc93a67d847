#include "io/torch_files/pickle.h"

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "io/torch_files/pickle_opcodes.h"

namespace stoker {
namespace {

[[noreturn]] void fail_on_pickle(std::string_view reason) {
  throw IoError(fmt::format("its pickle {}", reason));
}

}  // namespace

Pickle::Pickle(std::string_view& bytes) : rest_(bytes) {
  for (int64_t count = 0;; ++count) {
    if (count == kMaxOpcodes) {
      fail_on_pickle(fmt::format("has more than the limit of {} opcodes", kMaxOpcodes));
    }
    const char code = take(1).front();
    if (code == opcode::kStop) {
      break;
    }
    if (!read_stack_or_memo(code) && !read_literal(code) && !read_container(code) && !read_object(code)) {
      fail_on_pickle(
          fmt::format("has the opcode 0x{:02X}, which torch.save does not write with a protocol of 2 or more",
                      static_cast<unsigned char>(code)));
    }
  }
  root_ = &pop();
  bytes = rest_;
}

bool Pickle::read_stack_or_memo(char code) {
  using namespace opcode;
  switch (code) {
    case kProto:
    case kFrame:
      take(code == kProto ? 1 : 8);
      return true;
    case kMark:
      marks_.push_back(stack_.size());
      return true;
    case kPop:
      pop();
      return true;
    case kPopMark:
      pop_to_mark();
      return true;
    case kBinPut:
    case kLongBinPut:
    case kMemoize: {
      const uint64_t key = code == kMemoize ? memo_.size() : take_unsigned(code == kBinPut ? 1 : 4);
      memo_[key] = &top();
      return true;
    }
    case kBinGet:
    case kLongBinGet: {
      const auto found = memo_.find(take_unsigned(code == kBinGet ? 1 : 4));
      if (found == memo_.end()) {
        fail_on_pickle("refers to a value that it does not have");
      }
      stack_.push_back(found->second);
      return true;
    }
    default:
      return false;
  }
}

bool Pickle::read_literal(char code) {
  using namespace opcode;
  const auto push_integer = [&](uint64_t value) {
    push({.kind = PickleValue::Kind::Integer, .integer = static_cast<int64_t>(value)});
  };
  const auto push_text = [&](size_t length_bytes) {
    push({.kind = PickleValue::Kind::Text, .text = std::string(take(take_unsigned(length_bytes)))});
  };
  switch (code) {
    case kNone:
    case kBinFloat:
      take(code == kNone ? 0 : 8);
      push({});
      return true;
    case kNewTrue:
    case kNewFalse:
      push_integer(code == kNewTrue ? 1 : 0);
      return true;
    case kBinInt1:
    case kBinInt2:
      push_integer(take_unsigned(code == kBinInt1 ? 1 : 2));
      return true;
    case kBinInt:
      push_signed(4);
      return true;
    case kLong1:
    case kLong4:
      push_signed(take_unsigned(code == kLong1 ? 1 : 4));
      return true;
    case kShortBinUnicode:
    case kShortBinBytes:
    case kShortBinString:
      push_text(1);
      return true;
    case kBinUnicode:
    case kBinBytes:
    case kBinString:
      push_text(4);
      return true;
    case kBinUnicode8:
    case kBinBytes8:
    case kByteArray8:
      push_text(8);
      return true;
    default:
      return false;
  }
}

bool Pickle::read_container(char code) {
  using namespace opcode;
  const auto push_sequence = [&](std::vector<const PickleValue*> items) {
    push({.kind = PickleValue::Kind::Sequence, .items = std::move(items)});
  };
  switch (code) {
    case kEmptyTuple:
    case kEmptyList:
    case kEmptySet:
      push_sequence({});
      return true;
    case kTuple1:
    case kTuple2:
    case kTuple3:
      push_sequence(pop(static_cast<size_t>(code - kTuple1) + 1));
      return true;
    case kTuple:
    case kFrozenSet:
      push_sequence(pop_to_mark());
      return true;
    case kAppend:
    case kAppends:
    case kAddItems: {
      const std::vector<const PickleValue*> items = code == kAppend ? pop(1) : pop_to_mark();
      top().items.insert(top().items.end(), items.begin(), items.end());
      return true;
    }
    case kEmptyDict:
      push({.kind = PickleValue::Kind::Dict});
      return true;
    case kSetItem:
    case kSetItems:
      set_items(code == kSetItem ? pop(2) : pop_to_mark());
      return true;
    default:
      return false;
  }
}

bool Pickle::read_object(char code) {
  using namespace opcode;
  switch (code) {
    case kGlobal: {
      const std::string_view module = take_line();
      push_global(module, take_line());
      return true;
    }
    case kStackGlobal: {
      const std::vector<const PickleValue*> parts = pop(2);
      push_global(parts[0]->text, parts[1]->text);
      return true;
    }
    case kReduce:
    case kNewObj:
    case kNewObjEx: {
      const std::vector<const PickleValue*> parts = pop(code == kNewObjEx ? 3 : 2);
      push({.kind = PickleValue::Kind::Call, .callee = parts[0], .arguments = parts[1]});
      return true;
    }
    case kBuild: {
      const PickleValue& state = pop();
      top().state = &state;
      return true;
    }
    case kBinPersId:
      push({.kind = PickleValue::Kind::PersistentId, .arguments = &pop()});
      return true;
    default:
      return false;
  }
}

std::string_view Pickle::take(uint64_t count) {
  if (count > rest_.size()) {
    fail_on_pickle("ends early");
  }
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t Pickle::take_unsigned(size_t bytes) {
  uint64_t value = 0;
  for (size_t shift = 0; const unsigned char byte : take(bytes)) {
    value |= uint64_t{byte} << std::exchange(shift, shift + 8);
  }
  return value;
}

std::string_view Pickle::take_line() {
  const std::string_view line = take(rest_.find('\n'));
  take(1);
  return line;
}

void Pickle::push(PickleValue value) {
  stack_.push_back(&values_.emplace_back(std::move(value)));
}

void Pickle::push_signed(size_t bytes) {
  if (bytes > sizeof(int64_t)) {
    take(bytes);
    push({});
    return;
  }
  const uint64_t sign = bytes > 0 ? uint64_t{1} << ((8 * bytes) - 1) : 0;
  push({.kind = PickleValue::Kind::Integer, .integer = static_cast<int64_t>((take_unsigned(bytes) ^ sign) - sign)});
}

void Pickle::push_global(std::string_view module, std::string_view name) {
  constexpr size_t kLongest = 100;  // No name that matters is longer, and each use of one makes a copy.
  push({.kind = PickleValue::Kind::Global,
        .text = fmt::format("{}.{}", module.substr(0, kLongest), name.substr(0, kLongest))});
}

PickleValue& Pickle::top() {
  if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) {
    fail_on_pickle("takes a value from an empty stack");
  }
  return *stack_.back();
}

PickleValue& Pickle::pop() {
  PickleValue& value = top();
  stack_.pop_back();
  return value;
}

std::vector<const PickleValue*> Pickle::pop(size_t count) {
  std::vector<const PickleValue*> values(count);
  while (count > 0) {
    values[--count] = &pop();
  }
  return values;
}

std::vector<const PickleValue*> Pickle::pop_to_mark() {
  if (marks_.empty()) {
    fail_on_pickle("closes a sequence that it has not opened");
  }
  std::vector<const PickleValue*> values = pop(stack_.size() - marks_.back());
  marks_.pop_back();
  return values;
}

void Pickle::set_items(const std::vector<const PickleValue*>& keys_and_values) {
  if (keys_and_values.size() % 2 != 0) {
    fail_on_pickle("has a key without a value");
  }
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    top().entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
  }
}

}  // namespace stoker
