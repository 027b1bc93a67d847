#include <future>

#include <stoker/hub/download.h>

#include "hub/digest.h"
#include "hub/hub_fixture.h"
#include "hub/session.h"
#include "hub/url.h"
#include "io/files/file.h"
#include "runtime/platform/file_lock.h"
#include "runtime/scopes.h"

#ifndef _WIN32
#include <fcntl.h>
#include <unistd.h>
#endif

namespace stoker::test {
namespace {

class HubDownload : public WithMockHub {
 protected:
  /// What `printf '{}' | git hash-object --stdin` prints.
  static constexpr const char* kConfigHash = "9e26dfeeb6e641a33dae4961196235bdb965b21b";

  std::string get(const std::string& file, const std::string& model = "org/tiny") const {
    return read_bytes(hub::download(model, file, options));
  }
  ::testing::AssertionResult get_fails(const std::string& file, std::initializer_list<std::string_view> parts) const {
    return fails<IoError>([&] { get(file); }, parts);
  }
  std::string cached(const std::string& path) const { return home / ("hub/models--org--tiny/" + path); }
  void leave_partial(const std::string& bytes) const {
    std::filesystem::create_directories(cached("blobs"));
    home.write("hub/models--org--tiny/blobs/" + weights_hash + ".incomplete", bytes);
  }
  void change_replies(const std::string& part, int times, const std::function<void(MockReply&)>& change) {
    mock.inject(part, times, [change](const MockRequest&, const auto& answer) {
      MockReply reply = answer();
      change(reply);
      return reply;
    });
  }
  std::vector<std::string> ranges() const {
    std::vector<std::string> asked;
    for (const MockRequest& request : mock.store().requests()) {
      asked.push_back(request.header("range"));
    }
    return asked;
  }

  std::string weights = varied_bytes(5000);
  std::string weights_hash = hub::Digest(hub::HashKind::Sha256, 0).add(weights).hex();
  std::string commit = mock.add("org/tiny", {{"config.json", "{}"}, {"model.safetensors", weights}});
  hub::DownloadOptions options{.connection = connection()};
};

TEST_F(HubDownload, LaysFilesOutAsPythonDoes) {
  if (!can_make_links()) {
    GTEST_SKIP() << "this user may not make symbolic links";
  }
  const std::string odd_name = kIsWindows ? "a b/é #%.txt" : "a b/é #?%.txt";
  mock.add("org/tiny", {{odd_name, "odd"}, {"empty", ""}}, "refs/pr/1");
  const auto path = hub::download("org/tiny", "config.json", options);
  EXPECT_EQ(path, cached("snapshots/" + commit + "/config.json"));
  EXPECT_EQ(std::filesystem::read_symlink(path), std::string("../../blobs/") + kConfigHash);
  EXPECT_EQ(read_bytes(cached("refs/main")), commit);
  EXPECT_EQ(get("model.safetensors"), weights);
  EXPECT_THAT(list_folder(cached("blobs")), ::testing::UnorderedElementsAre(kConfigHash, weights_hash));
  EXPECT_TRUE(get_fails("absent.json", {"'absent.json' of 'org/tiny'", "no such file"}));
  EXPECT_TRUE(path_exists(cached(".no_exist/" + commit + "/absent.json")));

  options.revision = "refs/pr/1";
  EXPECT_EQ(get(odd_name), "odd");
  EXPECT_EQ(get("empty"), "");
  EXPECT_EQ(read_bytes(cached("refs/refs/pr/1")), mock.repo("org/tiny").branches.at("refs/pr/1"));
  EXPECT_EQ(log.text(), "");
}

TEST_F(HubDownload, ReadsARepositoryInGitsSha256Format) {
  // What `printf 'blob 2\0{}' | sha256sum` prints.
  const std::string blob = "f1763e2b60578aec547424aecd0574d432968c9d845353fcdc2e1ecb809596d2";
  const std::string long_commit(64, 'c');
  mock.edit("org/tiny", [&](MockRepo& repo) {
    repo.commits[long_commit] = repo.files();
    repo.branches["main"] = long_commit;
  });
  change_replies("config.json", 10,
                 [&](MockReply& reply) { reply.headers[reply.status == 307 ? "X-Linked-ETag" : "ETag"] = blob; });
  EXPECT_EQ(get("config.json"), "{}");
  EXPECT_EQ(read_bytes(cached("blobs/" + blob)), "{}");
  options.revision = long_commit;
  EXPECT_EQ(hub::download("org/tiny", "model.safetensors", options),
            cached("snapshots/" + long_commit + "/model.safetensors"));
}

TEST_F(HubDownload, FollowsTheBranchAndFetchesUnchangedBytesOnce) {
  get("model.safetensors");
  get("config.json");
  const std::string later = mock.add("org/tiny", {{"config.json", "[]"}});
  EXPECT_EQ(get("config.json"), "[]");
  EXPECT_EQ(get("model.safetensors"), weights);
  EXPECT_EQ(mock.store().requests().size(), 1);
  EXPECT_EQ(read_bytes(cached("refs/main")), later);

  const size_t requests = mock.hub().requests().size();
  options.revision = commit;
  EXPECT_EQ(get("config.json"), "{}");
  EXPECT_EQ(mock.hub().requests().size(), requests);
}

TEST_F(HubDownload, SourceKeepsAModelToOneCommit) {
  hub::Source source(options);
  EXPECT_EQ(source.find("org/tiny", "absent.json"), std::nullopt);
  mock.add("org/tiny", {{"model.safetensors", "newer"}});
  EXPECT_EQ(read_bytes(source.find("org/tiny", "model.safetensors").value_or("")), weights);
  mock.inject("", 100, {.status = 503});
  EXPECT_TRUE(fails<IoError>([&] { source.find("org/tiny", "config.json"); }, {"503"}));
}

TEST_F(HubDownload, MendsALinkWhoseBlobWasDeleted) {
  get("config.json");
  std::filesystem::remove_all(cached("blobs"));
  EXPECT_EQ(get("config.json"), "{}");
}

TEST_F(HubDownload, NamesWhyAModelCannotBeHad) {
  EXPECT_TRUE(fails<IoError>([&] { hub::Source(options).find("org/typo", "config.json"); },
                             {"org/typo", "no such model, or it is private", "set HF_TOKEN"}));
  mock.edit("org/tiny", [](MockRepo& repo) { repo.is_gated = true; });
  EXPECT_TRUE(get_fails("config.json", {"gated", "accept its terms"}));
  options.connection.token = "hf_stale";
  EXPECT_TRUE(get_fails("config.json", {"the token was refused"}));
  options = {.revision = "v9", .connection = connection()};
  EXPECT_TRUE(get_fails("config.json", {"at 'v9'", "no such branch"}));
  EXPECT_THAT(list_folder(home.path()), IsEmpty());
}

TEST_F(HubDownload, TellsAMirrorsMissingFileFromAMissingModel) {
  mock.inject("HEAD", 100, {.status = 404});
  hub::Source source(options);
  EXPECT_EQ(source.find("org/tiny", "absent.json"), std::nullopt);
  EXPECT_FALSE(path_exists(cached(".no_exist")));
  EXPECT_TRUE(fails<IoError>([&] { source.find("org/typo", "config.json"); }, {"no such model"}));
}

TEST_F(HubDownload, FollowsARenamedModel) {
  mock.inject("/org/old/", 100, [](const MockRequest& request, const auto&) {
    return MockReply{.status = 307, .headers = {{"Location", "/org/tiny" + request.target.substr(8)}}};
  });
  mock.edit("org/tiny", [](MockRepo& repo) { repo.is_private = true; });
  options.connection.token = MockHub::kToken;
  EXPECT_EQ(get("model.safetensors", "org/old"), weights);
}

TEST_F(HubDownload, OfflineUsesOnlyTheCache) {
  set_variable("HF_HUB_OFFLINE", "Yes");
  EXPECT_TRUE(fails<IoError>([&] { hub::Source(options).find("org/tiny", "config.json"); },
                             {"HF_HUB_OFFLINE", "not in the cache"}));
  EXPECT_THAT(mock.hub().requests(), IsEmpty());
  options.connection.offline = false;
  get("config.json");
  EXPECT_TRUE(get_fails("absent.json", {"no such file"}));

  options.connection.offline.reset();
  const size_t requests = mock.hub().requests().size();
  hub::Source source(options);
  EXPECT_EQ(read_bytes(source.find("org/tiny", "config.json").value_or("")), "{}");
  EXPECT_EQ(source.find("org/tiny", "absent.json"), std::nullopt);
  EXPECT_EQ(log.text(), "");
  EXPECT_EQ(source.find("org/tiny", "model.safetensors"), std::nullopt);
  EXPECT_TRUE(mentions(log.text(), {"warning: taking 'org/tiny' to have no 'model.safetensors'", "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(get_fails("model.safetensors", {"HF_HUB_OFFLINE", "not in the cache"}));
  EXPECT_EQ(mock.hub().requests().size(), requests);
}

TEST_F(HubDownload, FallsBackOnTheCacheAtOnceWhenTheHubIsOutOfReach) {
  get("config.json");
  for (const MockReply& reply : {MockReply{.status = 503}, MockReply{.is_silent = true}, MockReply{.status = 401},
                                 MockReply{.body = "<html>Sign in to this network</html>"}}) {
    mock.inject("", 100, reply);
    options.connection.timeout = std::chrono::milliseconds(reply.is_silent ? 100 : 10'000);
    EXPECT_EQ(get("config.json"), "{}");
  }
  EXPECT_EQ(log.count("using the cached copy of 'org/tiny'"), 4);
  EXPECT_EQ(log.count("trying again"), 0);
  EXPECT_EQ(log.count("silent for 0.1 seconds"), 1);
  EXPECT_TRUE(get_fails("model.safetensors", {"named no valid commit", "not in the cache"}));
}

TEST_F(HubDownload, RetriesWithLongerPausesAndThenGivesUp) {
  mock.inject("HEAD", 3, {.status = 503});
  EXPECT_TRUE(get_fails("config.json", {"answered 503", "3 tries"}));
  EXPECT_TRUE(mentions(log.text(), {"again in 0.001 s", "again in 0.002 s"}));
  mock.inject("HEAD", 2, {.status = 429});
  EXPECT_EQ(get("config.json"), "{}");
}

TEST_F(HubDownload, PausesForAsLongAsTheServerAsks) {
  for (const auto& [name, value, seconds] : {std::tuple("Retry-After", "7", "7"),
                                             {"Retry-After", "99999", "300"},
                                             {"RateLimit", R"("api";r=0;t=55)", "55"}}) {
    mock.inject("", 1, {.status = 429, .headers = {{name, value}}});
    hub::Session session(hub::Settings::for_download(connection()));
    const auto attempt = [&] {
      const ScopeExit skip_the_pause([&] { session.cancel(); });
      session.send({.url = mock.url()});
    };
    EXPECT_TRUE(fails<IoError>([&] { session.retry(attempt); }, {"cancelled"}));
    EXPECT_EQ(log.count(std::string("trying again in ") + seconds + " s"), 1);
  }
}

TEST_F(HubDownload, DoesNotTakeARefusalForAMissingFile) {
  get("model.safetensors");
  mock.edit("org/tiny", [](MockRepo& repo) { repo.is_gated = true; });
  EXPECT_TRUE(fails<IoError>([&] { hub::Source(options).find("org/tiny", "config.json"); }, {"gated"}));
}

TEST_F(HubDownload, ResumesForAsLongAsBytesKeepComing) {
  change_replies("GET /objects", 4, [](MockReply& reply) { reply.cut_after = 1000; });
  EXPECT_EQ(get("model.safetensors"), weights);
  EXPECT_THAT(ranges(), ElementsAre("", "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"));
}

TEST_F(HubDownload, ResumesWhatAnEarlierProgramLeft) {
  options.connection.max_retries = 0;
  change_replies("GET /objects", 1, [](MockReply& reply) { reply.cut_after = 700; });
  EXPECT_TRUE(get_fails("model.safetensors", {"the connection to " + mock.store().url()}));
  EXPECT_THAT(list_folder(cached("blobs")), ElementsAre(weights_hash + ".incomplete"));
  EXPECT_EQ(get("model.safetensors"), weights);
  EXPECT_THAT(ranges(), ElementsAre("", "bytes=700-"));
}

TEST_F(HubDownload, CopesWithADamagedPartOrAServerThatIgnoresRanges) {
  for (const std::string& left : {std::string("rubbish"), weights + "too long"}) {
    leave_partial(left);
    EXPECT_EQ(get("model.safetensors"), weights);
    std::filesystem::remove_all(cached(""));
  }
  leave_partial(weights.substr(0, 100));
  mock.inject("GET /objects", 1, {.body = weights});
  EXPECT_EQ(get("model.safetensors"), weights);
  EXPECT_THAT(ranges(), ElementsAre("bytes=7-", "", "", "bytes=100-"));
}

TEST_F(HubDownload, KeepsNoFileWhoseBytesAreWrong) {
  change_replies("GET", 100, [](MockReply& reply) { reply.body.replace(0, 1, "X"); });
  EXPECT_TRUE(get_fails("model.safetensors", {"do not match the hash"}));
  EXPECT_TRUE(get_fails("config.json", {"do not match the hash"}));
  EXPECT_THAT(list_folder(cached("blobs")), IsEmpty());
  mock.inject("GET /objects", 100, {.body = weights + "more"});
  EXPECT_TRUE(get_fails("model.safetensors", {"more bytes"}));
  EXPECT_FALSE(path_exists(cached("snapshots")));
}

TEST_F(HubDownload, WaitsForTheLockThatPythonTakesButNotForever) {
  std::filesystem::create_directories(home / "hub/.locks/models--org--tiny");
  std::error_code error;
  auto lock = platform::FileLock::try_lock(home / ("hub/.locks/models--org--tiny/" + weights_hash + ".lock"), error);
  ASSERT_TRUE(lock);
  set_variable("HF_HUB_DOWNLOAD_TIMEOUT", "0.002");
  EXPECT_TRUE(get_fails("model.safetensors", {"another program holds", "stalled"}));
  set_variable("HF_HUB_DOWNLOAD_TIMEOUT", std::nullopt);

  const LogCapture other_log;
  hub::DownloadOptions other = options;
  other.connection.logger = Logger(other_log.logger());
  auto first = std::async(std::launch::async, [&] { return get("model.safetensors"); });
  auto second = std::async(std::launch::async, [&] { return hub::download("org/tiny", "model.safetensors", other); });
  EXPECT_EQ(first.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  lock.reset();
  EXPECT_EQ(first.get(), weights);
  EXPECT_EQ(read_bytes(second.get()), weights);
  EXPECT_EQ(mock.store().requests().size(), 1);
}

TEST_F(HubDownload, RefusesNamesThatLeadOutOfTheCache) {
  for (const char* model : {"", "../x", "a/b/c", "/abs", "a/", "a--b", "a/..", "a b", "a/b?x", "a/b.git", "-a"}) {
    EXPECT_TRUE(fails<ArgumentError>([&] { get("config.json", model); }, {"not the name of a model"})) << model;
  }
  for (const char* name : {"", "..", "../x", "a/../../x", "/x", "a/", ".", "a\\b", "a\r\nb"}) {
    EXPECT_TRUE(fails<ArgumentError>([&] { get(name); }, {"cannot be a file"})) << name;
    EXPECT_TRUE(fails<ArgumentError>([&] { hub::Source({.revision = name}); }, {"not a revision"})) << name;
  }
  EXPECT_THAT(mock.hub().requests(), IsEmpty());

  change_replies("HEAD", 100, [](MockReply& reply) { reply.headers["X-Linked-ETag"] = "../../../out"; });
  EXPECT_TRUE(get_fails("model.safetensors", {"no usable ETag"}));
  change_replies("HEAD", 100, [](MockReply& reply) { reply.headers["X-Repo-Commit"] = "../../../out"; });
  EXPECT_TRUE(get_fails("model.safetensors", {"no valid commit"}));
  EXPECT_TRUE(get_fails("absent.json", {"no such file"}));
  EXPECT_THAT(list_folder(home.path()), ElementsAre("hub"));
  EXPECT_THAT(list_folder(cached("")), ElementsAre("refs"));
}

TEST_F(HubDownload, FollowsNoRedirectToALocalFileOrInACircle) {
  mock.inject("GET", 100, {.status = 302, .headers = {{"Location", "file://" + home.write("local", "{}")}}});
  EXPECT_TRUE(get_fails("config.json", {"not an HTTP or HTTPS"}));
  mock.inject("", 100, {.status = 302, .headers = {{"Location", "/again"}}});
  EXPECT_TRUE(get_fails("config.json", {"redirects more than 10 times"}));
}

TEST_F(HubDownload, SendsTheTokenToTheEndpointAndNowhereElse) {
  mock.edit("org/tiny", [](MockRepo& repo) { repo.is_private = true; });
  set_variable("HF_TOKEN", std::string(MockHub::kToken) + "\r\n");
  mock.inject("GET /objects", 1, [](const MockRequest&, const auto&) {
    return MockReply{.status = 500, .headers = {{"X-Error-Message", std::string("\x1b[2Jbad ") + MockHub::kToken}}};
  });
  EXPECT_EQ(get("model.safetensors"), weights);
  EXPECT_EQ(log.count("answered 500:  [2Jbad ***; trying again"), 1);
  EXPECT_EQ(log.count("signature"), 0);
  for (const MockRequest& request : mock.store().requests()) {
    EXPECT_EQ(request.header("authorization"), "");
  }
  mock.inject("", 1, {.status = 400, .headers = {{"X-Error-Message", std::string(195, '.') + MockHub::kToken}}});
  EXPECT_THAT([&] { get("config.json"); }, ::testing::ThrowsMessage<IoError>(Not(HasSubstr("hf_"))));
  set_variable("HF_TOKEN", "hf_one\nX-Two: 2");
  EXPECT_THAT([&] { get("config.json"); }, ::testing::ThrowsMessage<ArgumentError>(Not(HasSubstr("hf_"))));
}

TEST_F(HubDownload, FindsTheTokenWherePythonDoes) {
  const auto sent = [&] {
    mock.inject("", 1, {.status = 400});
    EXPECT_TRUE(get_fails("config.json", {"400"}));
    return mock.hub().requests().back().header("authorization");
  };
  EXPECT_EQ(sent(), "");
  home.write("token", "\xEF\xBB\xBFhf_home\r\n");
  EXPECT_EQ(sent(), "Bearer hf_home");
  set_variable("HF_TOKEN_PATH", home.write("other", "hf_path"));
  EXPECT_EQ(sent(), "Bearer hf_path");
  set_variable("HF_TOKEN", "hf_variable");
  EXPECT_EQ(sent(), "Bearer hf_variable");
  options.connection.token = "";
  EXPECT_EQ(sent(), "");
  options.connection.token.reset();
  set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(sent(), "");
}

TEST_F(HubDownload, FindsTheCacheWherePythonDoes) {
  const auto root = [&] {
    return (hub::download("org/tiny", "config.json", options) / "../../../..").lexically_normal().parent_path();
  };
  set_variable("HF_HOME", "");
  EXPECT_EQ(root(), home / ".cache/huggingface/hub");
  set_variable("XDG_CACHE_HOME", home / "xdg");
  EXPECT_EQ(root(), home / "xdg/huggingface/hub");
  set_variable("HF_HOME", "~/mine/");
  EXPECT_EQ(root(), home / "mine/hub");
  set_variable("HF_HUB_CACHE", "${HOME}/models");
  EXPECT_EQ(root(), home / "models");
  options.cache_dir = home / "given";
  EXPECT_EQ(root(), home / "given");
  options.cache_dir = home.write("file", "");
  EXPECT_TRUE(get_fails("config.json", {"cannot make the folder", home / "file"}));
}

TEST_F(HubDownload, HonoursTheEndpointAndProxyVariables) {
  set_variable("HF_ENDPOINT", mock.url() + "/");
  const MockServer proxy([](const MockRequest&) { return MockReply{.status = 418}; });
  set_variable("http_proxy", proxy.url());
  EXPECT_TRUE(get_fails("config.json", {"418"}));
  EXPECT_EQ(proxy.requests().at(0).target, mock.url() + "/org/tiny/resolve/main/config.json");
  set_variable("NO_PROXY", "127.0.0.1");
  EXPECT_EQ(get("config.json"), "{}");
  set_variable("HF_ENDPOINT", mock.url().substr(7));
  EXPECT_TRUE(fails<ArgumentError>([&] { hub::Source{}; }, {"HF_ENDPOINT", "begins with https://"}));
}

// These only read addresses, and make no request.
TEST(HubAddresses, HaveTheSameOriginOnlyWithTheSameSchemeHostAndPort) {
  const auto origin = [](const std::string& text) {
    return hub::parse_url(text, "https://hub.test/a/b").value_or(hub::Url()).origin;
  };
  EXPECT_EQ(origin("/c"), "https://hub.test");
  EXPECT_EQ(origin("HTTPS://name:word@HUB.test:443/c?d"), "https://hub.test");
  EXPECT_EQ(origin("http://hub.test/c"), "http://hub.test");
  EXPECT_EQ(origin("https://hub.test:444/c"), "https://hub.test:444");
  EXPECT_EQ(origin("https://hub.test@other.test/c"), "https://other.test");
  EXPECT_EQ(origin("//other.test/c"), "https://other.test");
  const std::string real(hub::kDefaultEndpoint);
  EXPECT_EQ(hub::through_endpoint(real + "/verify", "https://hub.test/hf"), "https://hub.test/hf/verify");
  EXPECT_EQ(hub::through_endpoint(real + ".test/verify", "https://hub.test"), real + ".test/verify");
}

#ifndef _WIN32
TEST_F(HubDownload, DrawsABarOnATerminal) {
  set_variable("TERM", "xterm");
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
  std::array<char, 100> name{};
  ASSERT_TRUE(terminal >= 0 && ::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0 &&
              ::ptsname_r(terminal, name.data(), name.size()) == 0);
  options.connection.progress = ::fdopen(::open(name.data(), O_WRONLY | O_NOCTTY), "w");
  set_variable("HF_HUB_DISABLE_PROGRESS_BARS", "1");
  get("config.json");
  set_variable("HF_HUB_DISABLE_PROGRESS_BARS", "0");
  get("model.safetensors");
  std::fclose(options.connection.progress);
  std::string text;
  for (char c = 0; c != '\n' && ::read(terminal, &c, 1) == 1;) {
    text += c;
  }
  ::close(terminal);
  EXPECT_TRUE(mentions(text, {"\r[#################] 100%  5.0 kB of 5.0 kB", "model.safetensors"}));
}
#endif

}  // namespace
}  // namespace stoker::test
