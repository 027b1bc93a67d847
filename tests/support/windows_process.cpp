#include <cstdlib>
#include <regex>
#include <stdexcept>
#include <utility>

#include "runtime/platform/windows/win32.h"
#include "support/process.h"

namespace stoker::test {
namespace {

HANDLE as_handle(intptr_t id) {
  return reinterpret_cast<HANDLE>(id);  // NOLINT(performance-no-int-to-ptr)
}

/// The C runtime takes backslashes literally, except before a quote.
std::string quoted_argument(const std::string& argument) {
  const std::string escaped = std::regex_replace(argument, std::regex(R"re((\\*)")re"), R"re($1$1\")re");
  return '"' + escaped + escaped.substr(escaped.find_last_not_of('\\') + 1) + '"';
}

}  // namespace

void Process::start(std::vector<std::string> arguments, const std::string& folder, std::vector<std::string> variables) {
  arguments.front() += ".exe";
  std::wstring command;
  for (const std::string& argument : arguments) {
    command += platform::widen(quoted_argument(argument) + " ");
  }
  for (const std::string name : {"SystemRoot", "PATH", "TEMP"}) {  // DLLs, sockets and temporary files need these.
    if (const char* value = std::getenv(name.c_str())) {
      variables.push_back(name + "=" + value);
    }
  }
  std::wstring environment;
  for (const std::string& variable : variables) {
    environment += platform::widen(variable) + L'\0';
  }

  STARTUPINFOW startup{};
  startup.cb = sizeof startup;
  startup.dwFlags = STARTF_USESTDHANDLES;
  startup.hStdOutput = startup.hStdError = platform::open_shared(scratch_ / "output", GENERIC_WRITE, CREATE_ALWAYS);
  ::SetHandleInformation(startup.hStdOutput, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  PROCESS_INFORMATION started{};
  // In a group of its own, it can be sent Ctrl-Break alone.
  const BOOL has_started = ::CreateProcessW(nullptr, command.data(), nullptr, nullptr, TRUE,
                                            CREATE_NEW_PROCESS_GROUP | CREATE_UNICODE_ENVIRONMENT, environment.data(),
                                            std::filesystem::path(folder).c_str(), &startup, &started);
  ::CloseHandle(startup.hStdOutput);
  if (has_started == FALSE) {
    throw std::runtime_error("cannot start " + arguments.front());
  }
  ::CloseHandle(started.hThread);
  id_ = reinterpret_cast<intptr_t>(started.hProcess);
}

bool Process::is_running() const {
  return ::WaitForSingleObject(as_handle(id_), 0) == WAIT_TIMEOUT;
}

void Process::send(int signal) const {
  if (signal == kKill) {
    ::TerminateProcess(as_handle(id_), static_cast<UINT>(-kKill));
  } else {
    ::GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, ::GetProcessId(as_handle(id_)));
  }
}

ProcessResult Process::wait() {
  HANDLE process = as_handle(std::exchange(id_, 0));
  DWORD status = 0;
  ::WaitForSingleObject(process, INFINITE);
  ::GetExitCodeProcess(process, &status);
  ::CloseHandle(process);
  return {.status = static_cast<int>(status), .output = output()};
}

}  // namespace stoker::test
