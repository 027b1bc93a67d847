#include "io/files/size_limits.h"

#include <fstream>
#include <thread>

#include "support/testing.h"

#ifndef _WIN32
#include <sys/stat.h>
#endif

namespace stoker::test {
namespace {

/// It takes no room on the disk.
std::string sparse_file(const TempFolder& folder, const std::string& name, uint64_t bytes) {
  std::string path = folder.write(name, "");
  std::filesystem::resize_file(path, bytes);
  return path;
}

TEST(SizeLimits, AllowAFileOfExactlyTheLimit) {
  const TempFolder folder;
  const std::string path = folder.write("text", "four");
  EXPECT_EQ(read_text_file(path, 4), "four");
  EXPECT_TRUE(fails<IoError>([&] { read_text_file(path, 3); }, {path, "limit of 3 bytes"}));
}

#ifndef _WIN32
TEST(SizeLimits, HoldForAPipeWhichHasNoSize) {
  const TempFolder folder;
  const std::string path = folder / "pipe";
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  std::thread writer([&] { std::ofstream(path) << "four"; });
  EXPECT_TRUE(fails<IoError>([&] { read_text_file(path, 3); }, {"limit of 3 bytes"}));
  writer.join();
}
#endif

TEST(SizeLimits, RefuseSettingsAndTextsBeforeReadingThem) {
  const TempFolder folder;
  const std::string settings = sparse_file(folder, "settings.json", kMaxSettingsBytes + 1);
  EXPECT_TRUE(fails<IoError>([&] { load_arguments(settings); }, {settings, "limit of 100000000 bytes"}));
  EXPECT_TRUE(fails<IoError>([&] { load_schema(settings); }, {settings, "limit of 100000000 bytes"}));
  const std::string text = sparse_file(folder, "text", max_data_bytes() + 1);
  EXPECT_TRUE(fails<IoError>([&] { read_text_file(text); }, {text, "larger than the limit"}));
}

TEST(SizeLimits, RefuseWeightsThatTheMemoryCannotHold) {
  const TempFolder folder;
  const std::string weights = sparse_file(folder, "model.safetensors", host_memory_bytes() + 1);
  EXPECT_TRUE(fails<IoError>([&] { load_safetensors(weights); }, {weights, "more than this machine's memory"}));
}

}  // namespace
}  // namespace stoker::test
