#include <filesystem>
#include <string>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "io/files/atomic_folder.h"
#include "io/files/file.h"
#include "io/files/folder_lock.h"
#include "support/basics.h"

namespace stoker::test {
namespace {

namespace fs = std::filesystem;

TEST(Files, KeepEveryByteAndReplaceTheOldFileOnlyOnCommit) {
  const TempFolder folder;
  const std::string bytes("a\r\n\n\x1A\0z", 7);
  const std::string path = folder.write("file", "old");
  AtomicFile(path).write("dropped", 7);
  AtomicFile file(path);
  file.write(bytes.data(), bytes.size());
  EXPECT_EQ(read_bytes(path), "old");
  file.commit();
  EXPECT_EQ(InputFile(path).read_rest(7), bytes);
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("file"));
}

TEST(Files, CanBeReadWhileTheyAreAppendedTo) {
  const TempFolder folder;
  AppendFile file(folder / "events");
  for (const std::string text : {"a\n", "a\na\n"}) {
    file.write("a\n");
    file.flush();
    EXPECT_EQ(InputFile(folder / "events").read_rest(4), text);
  }
  EXPECT_TRUE(
      fails<IoError>([&] { const AppendFile again(folder / "events"); }, {"cannot create", "events", "exists"}));
}

TEST(Files, MayBeLargerThanFourGigabytes) {
  constexpr uint64_t kOffset = (uint64_t{1} << 32U) + 5;
  const TempFolder folder;
  const platform::File file = open_or_fail("write", folder.write("large", "kept"), platform::OpenMode::Update);
  ASSERT_FALSE(platform::seek(file.get(), kOffset));
  std::fputc('x', file.get());
  ASSERT_FALSE(platform::sync_to_disk(file.get()));
  InputFile input(folder / "large");
  std::string start(4, ' ');
  input.read(start.data(), start.size());
  EXPECT_EQ(start, "kept");
  EXPECT_EQ(input.size(), kOffset + 1);
}

TEST(Files, FailWithTheSameWordsOnEverySystem) {
  const TempFolder folder;
  EXPECT_TRUE(
      fails<IoError>([&] { const InputFile file(folder / "absent"); }, {"absent", "No such file or directory"}));
  EXPECT_TRUE(fails<IoError>([&] { const InputFile file(folder.path()); }, {folder.path(), "Is a directory"}));
  EXPECT_TRUE(fails<IoError>([&] { rename_durably(folder / "absent", folder / "new"); }, {"new", "No such file"}));
  EXPECT_TRUE(fails<IoError>([&] { make_writable_folder(folder.write("file", "") + "/in"); }, {"make the folder"}));
  EXPECT_THAT(list_folder(folder / "absent"), IsEmpty());
}

/// Does in `output` what a run does there.
void expect_usable(const fs::path& output, const std::string& name) {
  FolderLock lock(output);
  const fs::path checkpoint = output / path_from_utf8(name);
  for (const char* text : {"first", "second"}) {
    write_folder_atomically(checkpoint, [&](const fs::path& staged) { write_text_file(staged / "state", text); });
    EXPECT_EQ(InputFile(checkpoint / "state").read_rest(6), text);
  }
  EXPECT_THAT(list_folder(output), ElementsAre(".lock", name));
  EXPECT_TRUE(is_folder(checkpoint) && is_file(checkpoint / "state") && lock.renew());
  EXPECT_TRUE(is_same_file(checkpoint / ".." / checkpoint.filename(), checkpoint));
  EXPECT_TRUE(fails<IoError>([&] { const InputFile file(checkpoint / "absent"); }, {name}));
  remove_folder_atomically(checkpoint);
  EXPECT_THAT(list_folder(output), ElementsAre(".lock"));
}

TEST(Paths, MayHaveAnyScript) {
  const TempFolder folder;
  expect_usable(folder.path() / fs::path(u8"训练 🔥"), "контрольная-é");
}

TEST(Paths, MayBeLongerThan260Characters) {
  const TempFolder folder;
  const std::string part(100, 'p');
  expect_usable(fs::path(folder.path()) / part / part / part / part, "checkpoint-1");
}

TEST(Globs, MatchAlikeOnEverySystem) {
  for (const char* pattern : {"*", "*.bin", "run?/*", "run[0-9]/é+(1).bin", "run[!a]/?*"}) {
    EXPECT_TRUE(platform::matches_glob("run1/é+(1).bin", pattern)) << pattern;
  }
  for (const char* pattern : {"", "*.BIN", "run", "run[!1]/*", "run1/é+(1)?.bin", "r.n1/*", "[*"}) {
    EXPECT_FALSE(platform::matches_glob("run1/é+(1).bin", pattern)) << pattern;
  }
}

}  // namespace
}  // namespace stoker::test
