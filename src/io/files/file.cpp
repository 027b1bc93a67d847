#include "io/files/file.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <random>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

namespace fs = std::filesystem;
using platform::extended;
using platform::OpenMode;

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Uses the C library's words where it has some, so that a message reads the same on every system.
std::string reason_of(std::error_code error) {
  return error.default_error_condition().message();
}

void retry_while_in_use(std::string_view action, const fs::path& path,
                        const std::function<std::error_code()>& attempt) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  for (std::error_code error = attempt(); error; error = attempt()) {
    if (!platform::is_in_use(error)) {
      fail_on_file(action, path, error);
    }
    if (std::chrono::steady_clock::now() > deadline) {
      throw IoError(fmt::format("cannot {} '{}': {}. Close any program that has it, or a file in it, open", action,
                                to_utf8(path), reason_of(error)));
    }
    std::this_thread::sleep_for(20ms);
  }
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  if (is_folder(path_)) {
    fail_on_file("open", path_, std::make_error_code(std::errc::is_a_directory));
  }
  file_ = open_or_fail("open", path_, OpenMode::Read);
}

uint64_t InputFile::size() const {
  std::error_code error;
  const uint64_t bytes = platform::size_of(file_.get(), error);
  if (error) {
    fail_on_file("measure", path_, error);
  }
  return bytes;
}

void InputFile::seek(uint64_t position) {
  if (const std::error_code error = platform::seek(file_.get(), position)) {
    fail_on_file("read", path_, error);
  }
}

void InputFile::read(void* destination, size_t count) {
  if (count == 0 || std::fread(destination, 1, count, file_.get()) == count) {
    return;
  }
  if (std::ferror(file_.get()) != 0) {
    fail_on_file("read", path_);
  }
  throw IoError(fmt::format("cannot read '{}': it ends early", to_utf8(path_)));
}

std::string InputFile::read_at(uint64_t position, uint64_t count) {
  if (const uint64_t bytes = size(); position > bytes || count > bytes - position) {
    throw IoError(fmt::format("it is damaged or cut short, since it refers to more than its {} bytes", bytes));
  }
  std::string text(count, '\0');
  seek(position);
  read(text.data(), text.size());
  return text;
}

std::shared_ptr<void> InputFile::map() {
  std::error_code error;
  std::shared_ptr<void> start = platform::map_file(file_.get(), size(), error);
  if (error) {
    fail_on_file("map", path_, error);
  }
  return start;
}

std::string InputFile::read_rest(uint64_t max_bytes) {
  const auto check_size = [&](uint64_t count) {
    if (count > max_bytes) {
      throw IoError(fmt::format("cannot read '{}': it is larger than the limit of {} bytes for a file of its kind",
                                to_utf8(path_), max_bytes));
    }
  };
  check_size(size());
  std::string bytes;
  bytes.reserve(size());
  std::array<char, 65536> chunk{};
  while (std::feof(file_.get()) == 0) {
    bytes.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file_.get()));
    if (std::ferror(file_.get()) != 0) {
      fail_on_file("read", path_);
    }
    check_size(bytes.size());
  }
  return bytes;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  // The rename would put a plain file in its place.
  if (std::error_code absent; fs::is_other(extended(path_), absent)) {
    throw IoError(fmt::format("cannot write '{}': it is a device or a pipe, and not a plain file", to_utf8(path_)));
  }
  make_writable_folder(folder_of(path_));
  staged_ = hidden_beside(path_, fmt::format(".{:08x}{}", std::random_device()(), kPartialSuffix));
  std::error_code error;
  file_ = platform::open_file(staged_, OpenMode::CreateNew, error);
  if (error) {
    fail_on_file("write", path_, error);
  }
}

AtomicFile::~AtomicFile() {
  file_.reset();
  try_remove_tree(staged_);
}

void AtomicFile::write(const void* bytes, size_t count) {
  if (count > 0 && std::fwrite(bytes, 1, count, file_.get()) != count) {
    fail_on_file("write", path_);
  }
}

void AtomicFile::commit() {
  if (const std::error_code error = platform::sync_to_disk(file_.get())) {
    fail_on_file("write", path_, error);
  }
  if (std::fclose(file_.release()) != 0) {
    fail_on_file("write", path_);
  }
  rename_durably(staged_, path_);
}

AppendFile::AppendFile(fs::path path) : path_(std::move(path)) {
  make_writable_folder(folder_of(path_));
  file_ = open_or_fail("create", path_, OpenMode::CreateNew);
  std::setvbuf(file_.get(), nullptr, _IONBF, 0);  // The C library's buffer would drop what the disk does not take.
}

AppendFile::~AppendFile() {
  drain();
}

void AppendFile::write(std::string_view bytes) {
  constexpr size_t kBufferBytes = 1U << 16U;
  constexpr size_t kMostWaiting = 1U << 26U;
  if (waiting_.size() >= kBufferBytes && !drain() && waiting_.size() >= kMostWaiting) {
    fail_on_file("write", path_);
  }
  waiting_ += bytes;
}

void AppendFile::flush() {
  if (!drain()) {
    fail_on_file("write", path_);
  }
}

bool AppendFile::drain() noexcept {
  waiting_.erase(0, std::fwrite(waiting_.data(), 1, waiting_.size(), file_.get()));
  return waiting_.empty();
}

void fail_on_file(std::string_view action, const fs::path& path, std::error_code error) {
  throw IoError(fmt::format("cannot {} '{}': {}", action, to_utf8(path), reason_of(error)));
}

platform::File open_or_fail(std::string_view action, const fs::path& path, OpenMode mode) {
  std::error_code error;
  platform::File file = platform::open_file(path, mode, error);
  if (error) {
    fail_on_file(action, path, error);
  }
  return file;
}

bool is_plain_file_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') && !path_from_utf8(name).has_root_name() &&
         name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos;
}

fs::path hidden_beside(const fs::path& path, std::string_view suffix) {
  return path.parent_path() / ((fs::path(".") += path.filename()) += suffix);
}

void rename_durably(const fs::path& from, const fs::path& to) {
  retry_while_in_use("write", to, [&] { return platform::rename_through(from, to); });
}

void remove_tree(const fs::path& path) {
  retry_while_in_use("remove", path, [&] {
    std::error_code error;
    fs::remove_all(extended(path), error);
    return error;
  });
}

void try_remove_tree(const fs::path& path) noexcept {
  std::error_code ignored;
  fs::remove_all(extended(path), ignored);
}

std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(extended(folder), error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(to_utf8(entry->path().filename()));
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail_on_file("list", folder, error);
  }
  std::ranges::sort(names);
  return names;
}

bool path_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(extended(path), ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(extended(path), ignored);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(extended(path), ignored);
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  return fs::equivalent(extended(one), extended(other), ignored);
}

uint64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(extended(path), error);
  return error ? 0 : size;
}

void make_writable_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(extended(path), error);
  if (error) {
    fail_on_file("make the folder", path, error);
  }
  if (const std::error_code denied = platform::check_writable(path)) {
    fail_on_file("write in the folder", path, denied);
  }
}

}  // namespace stoker
