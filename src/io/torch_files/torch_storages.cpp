#include "io/torch_files/torch_storages.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/files/file.h"
#include "io/torch_files/pickled_tensors.h"
#include "io/torch_files/torch_archive_file.h"

namespace stoker {
namespace {

/// This is the number that the old format's first pickle holds.
constexpr std::string_view kLegacyMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

std::string start_of(InputFile& file, uint64_t max_bytes) {
  return file.read_at(0, std::min(file.size(), max_bytes));
}

class ZippedStorages final : public TorchStorages {
 public:
  // PyTorch verifies no checksums, so tools that edit weights in place leave them stale.
  explicit ZippedStorages(const std::filesystem::path& path) : archive_(path, Checksums::Ignore) {
    if (!archive_.has("data.pkl")) {
      throw IoError("it is a zip archive with no data.pkl, so neither torch.save nor torch::save wrote it");
    }
    const std::string bytes = archive_.read("data.pkl", Pickle::kMaxBytes);
    std::string_view rest = bytes;
    pickle_ = std::make_unique<Pickle>(rest);
  }

  const PickleValue& root() const override { return pickle_->root(); }
  uint64_t size_of(const std::string& key) const override { return archive_.size_of("data/" + key); }
  void read(const std::string& key, void* destination) override { archive_.read("data/" + key, destination); }

 private:
  TorchArchiveReader archive_;
  std::unique_ptr<Pickle> pickle_;
};

/// Five pickles hold a magic number, a version, the machine's traits, the contents and the storages' keys. Then each
/// storage follows its number of elements.
class LegacyStorages final : public TorchStorages {
 public:
  explicit LegacyStorages(const std::filesystem::path& path) : file_(path) {
    const std::string start = start_of(file_, Pickle::kMaxBytes);
    std::string_view rest = start;
    for (int read = 0; read < 4; ++read) {
      pickle_ = std::make_unique<Pickle>(rest);
    }
    const Pickle keys(rest);
    locate(keys.root(), start.size() - rest.size());
  }

  const PickleValue& root() const override { return pickle_->root(); }
  uint64_t size_of(const std::string& key) const override { return place_of(key).bytes; }

  void read(const std::string& key, void* destination) override {
    file_.seek(place_of(key).start);
    file_.read(destination, place_of(key).bytes);
  }

 private:
  struct Place {
    uint64_t start = 0;
    uint64_t bytes = 0;
  };

  void locate(const PickleValue& keys, uint64_t position) {
    std::map<std::string, uint64_t> element_bytes;
    for (const PickleValue& value : pickle_->values()) {
      if (value.kind == PickleValue::Kind::PersistentId && !value.arguments->items.empty() &&
          value.arguments->items.front()->text == "storage") {
        const PickledStorage storage = PickledStorage::of(value);
        element_bytes[storage.key] = c10::elementSize(storage.dtype);
      }
    }
    for (const PickleValue* key : keys.items) {
      uint64_t elements = 0;
      file_.seek(position);
      file_.read(&elements, sizeof elements);
      position += sizeof elements;
      const auto width = element_bytes.find(key->text);
      if (width == element_bytes.end() || elements > (file_.size() - position) / width->second) {
        throw IoError(fmt::format("its storage '{}' is damaged or cut short", shorten(key->text)));
      }
      places_[key->text] = {.start = position, .bytes = elements * width->second};
      position += elements * width->second;
    }
  }

  const Place& place_of(const std::string& key) const {
    const auto found = places_.find(key);
    if (found == places_.end()) {
      throw IoError(fmt::format("it has no storage '{}'", shorten(key)));
    }
    return found->second;
  }

  InputFile file_;
  std::unique_ptr<Pickle> pickle_;
  std::map<std::string, Place> places_;
};

bool is_legacy_file(const std::filesystem::path& path) {
  InputFile file(path);
  return start_of(file, 24).find(kLegacyMagic) != std::string::npos;
}

}  // namespace

bool is_torch_file(const std::filesystem::path& path) {
  return is_file(path) && (is_zip_file(path) || is_legacy_file(path));
}

std::unique_ptr<TorchStorages> TorchStorages::open(const std::filesystem::path& path) {
  if (is_zip_file(path)) {
    return std::make_unique<ZippedStorages>(path);
  }
  return std::make_unique<LegacyStorages>(path);
}

}  // namespace stoker
