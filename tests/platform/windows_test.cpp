#include <bit>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>  // NOLINT(readability-duplicate-include): it counts the one within libc++'s <future>.

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "io/files/atomic_folder.h"
#include "io/files/file.h"
#include "platform/child.h"
#include "runtime/platform/stop_signals.h"
#include "runtime/platform/terminal.h"
#include "runtime/platform/windows/win32.h"

namespace stoker::test {
namespace {

namespace fs = std::filesystem;

// Like most programs, a stream opens its file in a way that blocks a rename or a removal.

TEST(OpenFile, OnlyDelaysAWriteIfItIsClosedSoon) {
  const TempFolder folder;
  std::ifstream reader(folder.write("report", "old"));
  auto writing = std::async(std::launch::async, [&] { write_text_file(folder / "report", "new"); });
  EXPECT_EQ(writing.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  reader.close();
  writing.get();
  EXPECT_EQ(read_bytes(folder / "report"), "new");
}

TEST(OpenFile, IsNamedAndKeptWholeIfItStaysOpen) {
  const TempFolder folder;
  const std::ifstream reader(folder.write("report", "old"));
  EXPECT_TRUE(fails<IoError>([&] { write_text_file(folder / "report", "new"); }, {"report", "Close any program"}));
  EXPECT_EQ(read_bytes(folder / "report"), "old");
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("report"));
}

TEST(OpenFile, InAnOldCheckpointDoesNotFailItsRotation) {
  const TempFolder folder;
  write_text_file(folder / "checkpoint/weights", "old");
  std::ifstream reader(folder / "checkpoint/weights");
  remove_folder_unless_in_use(folder / "checkpoint");
  EXPECT_THAT(list_folder(folder.path()), ::testing::SizeIs(1));
  reader.close();
  if (path_exists(folder / "checkpoint")) {  // Wine, unlike Windows, lets the folder be renamed.
    remove_folder_unless_in_use(folder / "checkpoint");
  }
  recover_interrupted_writes(folder.path());
  EXPECT_THAT(list_folder(folder.path()), IsEmpty());
}

TEST(Paths, AreResolvedBeforeTheyGetTheirPrefix) {
  const auto extended = [](const char* path) { return to_utf8(platform::extended(path)); };
  EXPECT_EQ(extended("C:/runs/./a/../b"), R"(\\?\C:\runs\b)");
  EXPECT_EQ(extended("//server/share/b"), R"(\\?\UNC\server\share\b)");
  EXPECT_EQ(extended(R"(\\?\C:\b)"), R"(\\?\C:\b)");
  EXPECT_EQ(extended("b"), R"(\\?\)" + to_utf8(fs::current_path() / "b"));
  EXPECT_EQ(extended(""), "");
  EXPECT_FALSE(is_plain_file_name("C:weights"));
}

TEST(Manifest, MakesNarrowStringsUtf8) {
  EXPECT_EQ(::GetACP(), UINT{CP_UTF8});
  EXPECT_EQ(fs::path("训练").native(), L"训练");
}

/// Delivers a console event to this process alone, on a new thread, through the routine that the system itself starts.
HANDLE deliver(uintptr_t event) {
  ::SetConsoleCtrlHandler(nullptr, FALSE);  // A new process group ignores Ctrl-C.
  auto* const routine = reinterpret_cast<void (*)()>(::GetProcAddress(::GetModuleHandleW(L"kernel32"), "CtrlRoutine"));
  return ::CreateThread(nullptr, 0, reinterpret_cast<LPTHREAD_START_ROUTINE>(routine), std::bit_cast<void*>(event), 0,
                        nullptr);
}

TEST(ConsoleEvents, AskForAStopAndOnlyASecondCtrlCEndsTheProcess) {
  if (is_child()) {
    for (const DWORD event : {CTRL_BREAK_EVENT, CTRL_C_EVENT}) {
      const ScopeExit signals = platform::catch_stop_signals();
      ::WaitForSingleObject(deliver(event), INFINITE);
      tell_parent(platform::stop_signal_came() ? "noted " + std::to_string(event) : "missed");
      if (event == CTRL_C_EVENT) {
        ::Sleep(1100);
        ::WaitForSingleObject(deliver(event), INFINITE);
      }
    }
    return;
  }
  const TempFolder folder;
  const ProcessResult result = start_child(folder.path()).wait();
  EXPECT_TRUE(mentions(result.output, {"noted 0", "noted 1"}));
  EXPECT_EQ(static_cast<DWORD>(result.status), STATUS_CONTROL_C_EXIT);
}

TEST(ConsoleEvents, LetTheRunSaveBeforeAClosedWindowEndsIt) {
  if (is_child()) {
    {
      const ScopeExit signals = platform::catch_stop_signals();
      ::WaitForSingleObject(deliver(CTRL_CLOSE_EVENT), 500);
      tell_parent(platform::stop_signal_came() ? "saved" : "missed");
    }
    ::Sleep(10'000);
    tell_parent("lived on");
    return;
  }
  const TempFolder folder;
  EXPECT_THAT(start_child(folder.path()).wait().output,
              ::testing::AllOf(HasSubstr("saved"), Not(HasSubstr("lived on"))));
}

TEST(Console, ShowsARedrawnLineAndKeepsItsSettings) {
  HANDLE screen =
      ::CreateConsoleScreenBuffer(GENERIC_READ | GENERIC_WRITE, 0, nullptr, CONSOLE_TEXTMODE_BUFFER, nullptr);
  if (screen == INVALID_HANDLE_VALUE) {
    GTEST_SKIP() << "there is no console";
  }
  const platform::File terminal(::_fdopen(::_open_osfhandle(reinterpret_cast<intptr_t>(screen), 0), "w"));
  ::SetConsoleMode(screen, 0);
  EXPECT_GT(platform::terminal_columns(terminal.get()), 10U);
  platform::write_to_terminal(terminal.get(), "xx\réя");
  std::wstring shown(2, L' ');
  DWORD answer = 0;
  ::ReadConsoleOutputCharacterW(screen, shown.data(), 2, {0, 0}, &answer);
  EXPECT_EQ(shown, L"éя");
  ::GetConsoleMode(screen, &answer);
  EXPECT_EQ(answer, 0U);

  const UINT before = ::GetConsoleOutputCP();
  {
    const ScopeExit utf8 = platform::utf8_console_scope();
    EXPECT_EQ(::GetConsoleOutputCP(), UINT{CP_UTF8});
  }
  EXPECT_EQ(::GetConsoleOutputCP(), before);
}

}  // namespace
}  // namespace stoker::test
