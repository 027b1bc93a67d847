#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "hub/mock_server.h"

namespace stoker::test {

using MockFiles = std::map<std::string, std::string>;

struct MockRepo {
  bool is_private = false;
  bool is_gated = false;
  std::map<std::string, std::string> branches{};
  std::map<std::string, MockFiles> commits{};
  /// Of the commits made over HTTP.
  std::vector<std::string> messages{};

  const MockFiles& files(const std::string& branch = "main") const { return commits.at(branches.at(branch)); }
};

/// As much of the Hub as downloads and uploads use, with its large-file store on a second port. Python's
/// huggingface_hub works against it too, which interop/test_hub.py checks.
class MockHub {
 public:
  static constexpr const char* kToken = "hf_MockMockMockSecret";
  static constexpr const char* kUser = "ada";
  /// Files named *.safetensors or *.bin are large, and those longer than this are sent in parts.
  static constexpr size_t kPartSize = 1000;

  /// Changes what the hub or the store answers. `answer` does what it would have done.
  using Fault = std::function<MockReply(const MockRequest& request, const std::function<MockReply()>& answer)>;

  /// Python tells the store from the hub by its host, and Stoker by its port too.
  explicit MockHub(const std::string& store_host = "127.0.0.1");

  const std::string& url() const { return hub_.url(); }
  const MockServer& hub() const { return hub_; }
  const MockServer& store() const { return store_; }

  /// Commits `files`, making the repository and the branch if need be, and returns the commit.
  std::string add(const std::string& model, const MockFiles& files, const std::string& branch = "main");
  void edit(const std::string& model, const std::function<void(MockRepo&)>& change);
  MockRepo repo(const std::string& model);
  /// Applies `fault` to the next `times` requests whose "METHOD target" contains `part`, in place of any earlier fault.
  void inject(const std::string& part, int times, Fault fault);
  void inject(const std::string& part, int times, const MockReply& reply);

 private:
  using Words = std::vector<std::string>;

  MockReply with_fault(const MockRequest& request, MockReply (MockHub::*route)(const MockRequest&));
  MockReply route_hub(const MockRequest& request);
  MockReply route_model(const MockRequest& request, const std::string& model, const Words& words);
  MockReply route_store(const MockRequest& request);
  MockReply create(const MockRequest& request);
  MockReply resolve(const MockRequest& request, const std::string& model, const std::string& commit,
                    const Words& words);
  MockReply commit(const MockRequest& request, const std::string& model, const std::string& branch);
  MockReply batch(const MockRequest& request);
  MockReply complete(const MockRequest& request);
  MockReply keep_object(const std::string& oid, const std::string& bytes);

  std::recursive_mutex mutex_;
  std::map<std::string, MockRepo> repos_;
  MockFiles objects_;
  /// Under the ETag that the store gave each.
  MockFiles parts_;
  std::string fault_part_;
  int faults_left_ = 0;
  Fault fault_;
  MockServer store_;
  MockServer hub_;
};

}  // namespace stoker::test
