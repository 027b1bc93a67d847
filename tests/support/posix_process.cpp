#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "project_paths.h"
#include "support/process.h"

namespace stoker::test {

static_assert(kKill == SIGKILL);

void Process::start(std::vector<std::string> arguments, const std::string& folder, std::vector<std::string> variables) {
  if (*kEmulator != '\0') {
    arguments.insert(arguments.begin(), kEmulator);
  }
  const auto pointers_to = [](std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
  };
  const std::vector<char*> argv = pointers_to(arguments);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (scratch_ / "output").c_str(), O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  ::posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  pid_t id = 0;
  const int error = ::posix_spawn(&id, argv[0], &actions, nullptr, argv.data(), pointers_to(variables).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error("cannot start " + arguments[0]);
  }
  id_ = id;
}

bool Process::is_running() const {
  siginfo_t info{};
  return ::waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

void Process::send(int signal) const {
  // After wait() the id is 0, which would signal the whole process group.
  if (id_ != 0) {
    ::kill(static_cast<pid_t>(id_), signal);
  }
}

ProcessResult Process::wait() {
  int status = 0;
  ::waitpid(static_cast<pid_t>(std::exchange(id_, 0)), &status, 0);
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), .output = output()};
}

}  // namespace stoker::test
