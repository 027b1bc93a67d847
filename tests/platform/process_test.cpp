#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "platform/child.h"
#include "runtime/platform/files.h"
#include "runtime/platform/memory.h"
#include "runtime/platform/network.h"
#include "runtime/platform/stop_signals.h"
#include "runtime/platform/terminal.h"

namespace stoker::test {
namespace {

TEST(CaughtSignals, AreNotedAndThenLeftToTheHostAgain) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const auto inherited = std::signal(signal, SIG_IGN);
    {
      const ScopeExit outer = platform::catch_stop_signals();
      {
        const ScopeExit inner = platform::catch_stop_signals();
      }
      EXPECT_FALSE(platform::stop_signal_came());
      std::raise(signal);
      std::raise(signal);
      EXPECT_TRUE(platform::stop_signal_came());
    }
    EXPECT_EQ(std::signal(signal, inherited), SIG_IGN);
  }
}

TEST(CaughtSignals, MayComeFromAnotherProcess) {
  if (is_child()) {
    const ScopeExit signals = platform::catch_stop_signals();
    tell_parent("listening");
    for (int waited = 0; waited < 2000 && !platform::stop_signal_came(); ++waited) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    EXPECT_TRUE(platform::stop_signal_came());
    return;
  }
  const TempFolder folder;
  Process child = start_child(folder.path());
  ASSERT_TRUE(hear_from(child, "listening")) << child.output();
  child.send(SIGINT);
  const ProcessResult result = child.wait();
  EXPECT_EQ(result.status, 0) << result.output;
}

TEST(Pages, CountOnceTouchedAndStayUsableOnceDiscarded) {
  constexpr int64_t kBytes = int64_t{64} << 20U;
  const int64_t before = platform::resident_bytes();
  std::byte* pages = platform::map_pages(kBytes);
  ASSERT_NE(pages, nullptr);
  EXPECT_LT(platform::resident_bytes() - before, kBytes / 2);
  std::fill_n(pages, kBytes, std::byte{1});
  EXPECT_GT(platform::resident_bytes() - before, kBytes / 2);
  platform::discard_pages(pages + platform::page_size(), kBytes - platform::page_size());
  EXPECT_LT(platform::resident_bytes() - before, kBytes / 2);
  EXPECT_EQ(pages[platform::page_size() - 1], std::byte{1});
  pages[kBytes - 1] = std::byte{2};
  platform::unmap_pages(pages, kBytes);
  platform::trim_heap();
  EXPECT_GT(platform::peak_resident_bytes(), kBytes);
  EXPECT_GT(platform::memory_limit(), static_cast<uint64_t>(platform::resident_bytes()));
  EXPECT_LT(platform::memory_limit(), uint64_t{1} << 50U);
}

TEST(Terminals, AreNotFiles) {
  const TempFolder folder;
  std::error_code error;
  const platform::File file = platform::open_file(folder / "log", platform::OpenMode::CreateNew, error);
  ASSERT_TRUE(file);
  EXPECT_EQ(platform::terminal_columns(file.get()), 0U);
}

TEST(Network, KnowsThisMachinesNameAndItsWayToItself) {
  EXPECT_THAT(platform::host_name(), Not(IsEmpty()));
  EXPECT_EQ(platform::address_facing("127.0.0.1", 29500), "127.0.0.1");
}

}  // namespace
}  // namespace stoker::test
