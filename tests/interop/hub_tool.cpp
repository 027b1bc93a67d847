// The C++ side of test_hub.py.

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <stoker/hub/download.h>
#include <stoker/hub/upload.h>

#include "hub/mock_hub.h"

namespace {

/// Runs the plain tests' mock. For each line on standard input, it prints the POST requests since the last.
void serve() {
  const auto mock = std::make_unique<stoker::test::MockHub>("127.0.0.2");
  std::cout << mock->url() << ' ' << stoker::test::MockHub::kToken << '\n' << std::flush;
  size_t shown = 0;
  for (std::string line; std::getline(std::cin, line);) {
    nlohmann::json list = nlohmann::json::array();
    for (const auto requests = mock->hub().requests("POST"); shown < requests.size(); ++shown) {
      const stoker::test::MockRequest& request = requests[shown];
      list.push_back({{"target", request.target},
                      {"type", request.header("content-type")},
                      {"authorization", request.header("authorization")},
                      {"body", request.body}});
    }
    std::cout << list << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  namespace hub = stoker::hub;
  const std::vector<std::string> words(argv, argv + argc);
  if (words.at(1) == "serve") {
    serve();
  } else if (words.at(1) == "find") {
    hub::Source source({.revision = words.at(4)});
    std::cout << source.find(words.at(2), words.at(3)).value_or("").string();
  } else {
    const hub::UploadOptions options{.revision = words.at(4), .commit_message = words.at(5), .private_repo = true};
    std::cout << hub::upload_folder(words.at(2), words.at(3), options).commit;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
