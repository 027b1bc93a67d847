#include <stoker/hub/download.h>
#include <stoker/hub/upload.h>

#include "hub/hub_fixture.h"

namespace stoker::test {
namespace {

class HubUpload : public WithMockHub {
 protected:
  HubUpload() {
    set_variable("HF_TOKEN", MockHub::kToken);
    for (const auto& [name, bytes] : files) {
      put(name, bytes);
    }
  }

  void put(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    folder.write(name, bytes);
  }
  hub::UploadResult upload(const std::string& model = "org/tiny") const {
    return hub::upload_folder(model, folder.path(), options);
  }
  ::testing::AssertionResult upload_fails(std::initializer_list<std::string_view> parts) const {
    return fails<IoError>([&] { upload(); }, parts);
  }

  TempFolder folder;
  MockFiles files = {{"config.json", "{}"},
                     {"sub/naïve \"x\".txt", varied_bytes(10'000)},
                     {"empty.bin", ""},
                     {"small.bin", varied_bytes(300)},
                     {"model.safetensors", varied_bytes(11'500)}};
  hub::UploadOptions options{.connection = connection()};
};

TEST_F(HubUpload, MakesTheRepositoryAndOneCommit) {
  options.commit_message = "First \"try\"\n\nWith a body";
  const hub::UploadResult result = upload("tiny");
  const MockRepo repo = mock.repo("ada/tiny");
  EXPECT_EQ(result.model, "ada/tiny");
  EXPECT_EQ(result.commit, repo.branches.at("main"));
  EXPECT_TRUE(result.changed);
  EXPECT_EQ(repo.files(), files);
  EXPECT_THAT(repo.messages, ElementsAre("First \"try\""));
  EXPECT_THAT(mock.hub().requests("/commit/").at(0).body, HasSubstr(R"("description":"With a body")"));
  EXPECT_EQ(mock.store().requests("PUT /objects").size(), 1);
  EXPECT_EQ(mock.store().requests("PUT /parts").size(), 12);
  EXPECT_EQ(mock.hub().requests("/verify").size(), 2);
  EXPECT_EQ(read_bytes(hub::download("ada/tiny", "model.safetensors", {.connection = connection()})),
            files.at("model.safetensors"));
  EXPECT_EQ(log.text(), "");
}

TEST_F(HubUpload, SendsOnlyWhatChanged) {
  const std::string first = upload("tiny").commit;
  const hub::UploadResult again = upload("tiny");
  EXPECT_FALSE(again.changed);
  EXPECT_EQ(again.commit, first);
  put("copy.bin", files.at("small.bin"));
  EXPECT_TRUE(upload("tiny").changed);
  EXPECT_THAT(mock.hub().requests("/commit/").at(1).body, Not(HasSubstr("config.json")));
  EXPECT_EQ(mock.store().requests("PUT").size(), 13);
  EXPECT_EQ(mock.repo("ada/tiny").files().at("copy.bin"), files.at("small.bin"));
}

TEST_F(HubUpload, MakesTheBranchAndAsksAboutManyFilesInGroups) {
  for (int i = 0; i < 260; ++i) {
    put("many/" + std::to_string(i), files["many/" + std::to_string(i)] = std::to_string(i));
  }
  options.revision = "try/1";
  upload();
  EXPECT_EQ(mock.repo("org/tiny").files("try/1"), files);
  EXPECT_THAT(mock.repo("org/tiny").files(), IsEmpty());
  EXPECT_EQ(mock.hub().requests("/preupload/try%2F1").size(), 2);
  EXPECT_FALSE(upload().changed);
}

TEST_F(HubUpload, WarnsOfAnEarlierFileThatHidesNewShards) {
  upload();
  std::filesystem::remove(folder / "model.safetensors");
  put("model.safetensors.index.json", "{}");
  upload("org/fresh");
  EXPECT_EQ(log.count("in place of these shards"), 0);
  upload();
  EXPECT_EQ(log.count("in place of these shards"), 1);
}

TEST_F(HubUpload, LeavesOutWorkingFilesAndWhatIsIgnored) {
  if (!can_make_links()) {
    GTEST_SKIP() << "this user may not make symbolic links";
  }
  for (const char* name :
       {".git/config", "sub/.cache/x", ".lock", ".a.stoker-partial/x", "checkpoint-2/x", "runs/x", "sub/a.log", "no"}) {
    put(name, "x");
  }
  put(".gitignore", files[".gitignore"] = "no\n");
  std::filesystem::create_symlink("config.json", folder / "link.json");
  files["link.json"] = "{}";
  options.ignore_patterns = {"checkpoint-*", "runs/", "*.log"};
  upload();
  EXPECT_EQ(mock.repo("org/tiny").files(), files);
  EXPECT_EQ(log.count("'no' is left out by the repository's .gitignore"), 1);
}

TEST_F(HubUpload, SendsNothingPrivateToAPublicRepository) {
  options.private_repo = true;
  upload("secret");
  EXPECT_TRUE(mock.repo("ada/secret").is_private);
  mock.add("org/tiny", {});
  EXPECT_TRUE(upload_fails({"this one is public"}));
  EXPECT_THAT(mock.hub().requests("org/tiny/preupload"), IsEmpty());
}

TEST_F(HubUpload, WorksWithATokenThatCannotMakeRepositories) {
  mock.inject("/repos/create", 2, {.status = 403, .body = R"({"error": "No rights"})"});
  EXPECT_TRUE(upload_fails({"cannot make the repository", "write access", "403: No rights"}));
  mock.add("org/tiny", {});
  EXPECT_TRUE(upload().changed);
}

TEST_F(HubUpload, RetriesEachStep) {
  int round = 0;
  for (const char* step : {"/repos/create", "/preupload", "/batch", "PUT /objects", "/7?signature", "/complete-parts",
                           "/verify", "/commit"}) {
    for (const char* name : {"small.bin", "model.safetensors"}) {
      put(name, files[name] += "+");
    }
    mock.inject(step, 1, {.status = 502});
    upload();
    EXPECT_EQ(mock.repo("org/tiny").files(), files) << step;
    EXPECT_EQ(log.count("trying again"), ++round) << step;
  }
}

TEST_F(HubUpload, CommitsOnceThoughTheAnswerIsLost) {
  mock.inject("/commit", 1, [](const MockRequest&, const auto& answer) {
    MockReply reply = answer();
    reply.cut_after = 3;
    return reply;
  });
  const hub::UploadResult result = upload();
  EXPECT_TRUE(result.changed);
  EXPECT_EQ(result.commit, mock.repo("org/tiny").branches.at("main"));
  EXPECT_EQ(mock.repo("org/tiny").messages.size(), 1);
}

TEST_F(HubUpload, CommitsNothingWhereAFileFails) {
  mock.inject("PUT", 100, {.status = 500});
  EXPECT_TRUE(upload_fails({"cannot upload", "org/tiny", "sending 'model.safetensors' failed", "3 tries"}));
  EXPECT_EQ(mock.store().requests().size(), 3);
  mock.inject("/batch", 1, {.body = R"({"objects": [{"error": {"code": 422, "message": "Quota exceeded"}}]})"});
  EXPECT_TRUE(upload_fails({"Quota exceeded"}));
  mock.inject("/batch", 1,
              {.body = R"({"objects": [{"actions": {"upload": {"href": "", "header": {"chunk_size": 0}}}}]})"});
  EXPECT_TRUE(upload_fails({"0 parts of 0 bytes"}));
  for (const char* body : {"<html>", "[]", R"({"files": [1]})", R"({"files": []})"}) {
    mock.inject("/preupload", 1, {.body = body});
    EXPECT_TRUE(upload_fails({"not what the Hub would send"})) << body;
  }
  EXPECT_THAT(mock.repo("org/tiny").messages, IsEmpty());
}

TEST_F(HubUpload, KeepsTheTokenFromTheStoreAndFromAddressesElsewhere) {
  const MockServer elsewhere([](const MockRequest&) { return MockReply(); });
  mock.inject("/batch", 1, [&](const MockRequest&, const auto& answer) {
    MockReply reply = answer();
    reply.body.replace(reply.body.find(mock.url() + "/verify"), mock.url().size(), elsewhere.url());
    return reply;
  });
  upload();
  EXPECT_EQ(elsewhere.requests().at(0).header("authorization"), "");
  EXPECT_EQ(mock.hub().requests("/complete-parts").at(0).header("authorization"), "");
  for (const MockRequest& request : mock.store().requests()) {
    EXPECT_EQ(request.header("authorization"), "");
  }
}

TEST_F(HubUpload, RefusesWhatCannotWorkBeforeAnyRequest) {
  if (!can_make_links()) {
    GTEST_SKIP() << "this user may not make symbolic links";
  }
  EXPECT_TRUE(fails<ArgumentError>([&] { upload("my model"); }, {"'my model' is not the name"}));
  EXPECT_TRUE(fails<IoError>([&] { hub::upload_folder("a/b", folder / "typo", options); }, {"typo", "no such folder"}));
  EXPECT_TRUE(fails<IoError>([&] { hub::upload_folder("a/b", home.path(), options); }, {"no file to upload"}));
  std::filesystem::create_directory_symlink(home.path(), folder / "away");
  EXPECT_TRUE(upload_fails({"away", "ignore_patterns"}));
  set_variable("HF_TOKEN", std::nullopt);
  EXPECT_TRUE(upload_fails({"there is no token", "HF_TOKEN"}));
  set_variable("HF_HUB_OFFLINE", "1");
  EXPECT_TRUE(upload_fails({"HF_HUB_OFFLINE"}));
  options.commit_message = " ";
  EXPECT_TRUE(fails<ArgumentError>([&] { upload(); }, {"commit_message"}));
  options.revision = std::string(40, 'a');
  EXPECT_TRUE(fails<ArgumentError>([&] { upload(); }, {"goes to a branch"}));
  EXPECT_THAT(mock.hub().requests(), IsEmpty());
}

}  // namespace
}  // namespace stoker::test
