#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <thread>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "io/files/atomic_folder.h"
#include "io/files/file.h"
#include "io/files/folder_lock.h"
#include "platform/child.h"

namespace stoker::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::string weights_of(const std::string& step) {
  return step + std::string(200'000, step.back());
}

/// Saves in the current folder, over the last save, as a run with one checkpoint does.
void save_step(int step, bool hangs) {
  write_folder_atomically("checkpoint", [&](const fs::path& staged) {
    write_text_file(staged / "weights", weights_of(std::to_string(step)));
    if (hangs) {
      tell_parent("half done");
      std::this_thread::sleep_for(1min);
    }
    write_text_file(staged / "step", std::to_string(step));
  });
}

/// Does what the next run does, and returns the step that it finds.
int recover_step(const TempFolder& folder) {
  const FolderLock lock(folder.path());
  recover_interrupted_writes(folder.path());
  EXPECT_THAT(list_folder(folder.path()), ElementsAre(".lock", "checkpoint"));
  const std::string step = read_bytes(folder / "checkpoint/step");
  EXPECT_TRUE(!step.empty() && read_bytes(folder / "checkpoint/weights") == weights_of(step));
  return std::stoi(step);
}

TEST(KillInASave, LeavesTheEarlierSave) {
  if (is_child()) {
    const FolderLock lock(".");
    save_step(1, /*hangs=*/false);
    save_step(2, /*hangs=*/true);
    return;
  }
  const TempFolder folder;
  Process child = start_child(folder.path());
  ASSERT_TRUE(hear_from(child, "half done")) << child.output();
  child.send(kKill);
  EXPECT_EQ(child.wait().status, -kKill);
  EXPECT_TRUE(is_file(folder / ".checkpoint.stoker-partial/weights"));
  EXPECT_EQ(recover_step(folder), 1);
}

TEST(KillInASave, LosesNoFinishedSaveWheneverItComes) {
  if (is_child()) {
    const FolderLock lock(".");
    for (int step = 1; step < 100'000; ++step) {
      save_step(step, /*hangs=*/false);
      tell_parent("saved " + std::to_string(step) + ";");
    }
    return;
  }
  int interrupted_saves = 0;
  for (int round = 0; round < 20; ++round) {
    const TempFolder folder;
    Process child = start_child(folder.path());
    ASSERT_TRUE(hear_from(child, "saved 1;")) << child.output();
    std::this_thread::sleep_for(round * 1300us);
    child.send(kKill);
    const std::string said = child.wait().output;
    interrupted_saves += list_folder(folder.path()) != std::vector<std::string>{".lock", "checkpoint"} ? 1 : 0;
    EXPECT_GE(recover_step(folder), std::stoi(said.substr(said.rfind("saved ", said.rfind(';')) + 6)));
  }
  EXPECT_GT(interrupted_saves, 0);
}

TEST(KillInASave, BetweenItsTwoRenamesIsUndone) {
  const TempFolder folder;
  write_text_file(folder / ".checkpoint.stoker-replaced/weights", weights_of("1"));
  write_text_file(folder / ".checkpoint.stoker-replaced/step", "1");
  write_text_file(folder / ".checkpoint.stoker-partial/step", "2");
  EXPECT_EQ(recover_step(folder), 1);
}

TEST(FolderLocks, KeepOutAnotherProcessUntilTheHolderIsKilled) {
  if (is_child()) {
    const FolderLock lock(".");
    tell_parent("locked");
    std::this_thread::sleep_for(1min);
    return;
  }
  const TempFolder folder;
  Process holder = start_child(folder.path());
  ASSERT_TRUE(hear_from(holder, "locked")) << holder.output();
  EXPECT_TRUE(fails<IoError>([&] { const FolderLock lock(folder.path()); }, {"another run is using"}));
  holder.send(kKill);
  holder.wait();
  const FolderLock lock(folder.path());
  EXPECT_THAT(start_child(folder.path()).wait().output, HasSubstr("another run is using"));
}

TEST(FolderLocks, KeepOutAnotherObjectAndEndWithTheirOwn) {
  const TempFolder folder;
  std::optional<FolderLock> first(folder.path());
  EXPECT_TRUE(fails<IoError>([&] { const FolderLock second(folder.path()); }, {"another run is using"}));
  EXPECT_TRUE(first->renew());
  first.reset();
  EXPECT_TRUE(FolderLock(folder.path()).renew());
}

TEST(FolderLocks, AreLostOnceAnotherFileHasTakenTheirPlace) {
  const TempFolder folder;
  FolderLock first(folder.path());
  rename_durably(folder / ".lock", folder / "moved");
  EXPECT_TRUE(first.renew());
  rename_durably(folder / ".lock", folder / "moved again");
  const FolderLock second(folder.path());
  EXPECT_FALSE(first.renew());
}

}  // namespace
}  // namespace stoker::test
