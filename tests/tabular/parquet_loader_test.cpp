#include <algorithm>
#include <numeric>

#include <stoker/tabular/parquet.h>

#include "support/models.h"
#include "support/ranks.h"
#include "tabular/parquet_writer.h"

namespace stoker::test {
namespace {

using tabular::infer_schema;
using tabular::parquet_files;

Schema session_schema() {
  return Schema({{.name = "row", .kind = FeatureKind::Other},
                 {.name = "items", .is_list = true, .cardinality = 50, .tags = {kItemIdTag}}});
}

/// The row numbers of each batch, whose other fields must belong to those rows.
IdLists rows_of_batches(const BatchReader& next) {
  IdLists batches;
  while (const std::optional<Batch> batch = next()) {
    const at::Tensor& rows = (*batch)["row"];
    EXPECT_TRUE(at::equal((*batch)["items"].sum(1), (rows % 4) * (rows % 50)));
    batches.push_back(to_vector(rows));
  }
  return batches;
}

std::vector<int64_t> joined_rows(const IdLists& batches) {
  std::vector<int64_t> rows;
  for (const auto& batch : batches) {
    rows.insert(rows.end(), batch.begin(), batch.end());
  }
  return rows;
}

class ParquetLoading : public ::testing::Test {
 protected:
  std::string path(const std::string& name) const { return folder_ / name; }
  const TempFolder& folder() const { return folder_; }

  std::shared_ptr<const DataFiles> sessions(int64_t rows, int64_t group_rows) const {
    return parquet_files({write_parquet(path("sessions.parquet"), numbered_sessions(0, rows), group_rows)},
                         session_schema());
  }

  /// The first batch of one file with `columns`.
  Batch read(const ParquetColumns& columns, const Schema& schema, FileLoaderOptions options = {}) const {
    options.logger = Logger(log_.logger());
    const auto loader = make_loader(parquet_files({write_parquet(path("a.parquet"), columns, 2)}, schema), options);
    return loader->open(0)().value_or(Batch());
  }
  const LogCapture& log() const { return log_; }

 private:
  TempFolder folder_;
  LogCapture log_;
};

TEST_F(ParquetLoading, ListsKeepTheirLastItemsAndArePaddedOnTheRight) {
  const Batch batch =
      read({{"items", arrow_lists({{1, 2, 3, 4}, {}, {0}})}, {"price", arrow_column<double>({.5, 1, 2})}}, {},
           {.max_sequence_length = 3});
  EXPECT_TRUE(are_close(batch, {{"items", at::tensor({2, 3, 4, 0, 0, 0, 0, 0, 0}, at::kLong).view({3, 3})},
                                {"items_length", at::tensor({3, 0, 1}, at::kLong)},
                                {"price", at::tensor({.5F, 1.F, 2.F})}}));
  EXPECT_EQ(describe(batch), "{items: int64[3, 3], items_length: int64[3], price: float32[3]}");
}

TEST_F(ParquetLoading, ACollatorGetsListsAtTheirOwnLengths) {
  const Batch batch = read({{"items", arrow_lists({{1, 2}, {3}})}}, {},
                           {.loader = {.collator = pad_collator({.padding_side = PaddingSide::Left})}});
  EXPECT_THAT(to_vector(batch["items"].flatten()), ElementsAre(1, 2, 0, 3));
}

TEST_F(ParquetLoading, AFolderGivesItsPartsInOrderAndSkipsTheRest) {
  write_parquet(path("d/day=10/000000_0"), numbered_sessions(5, 6));
  write_parquet(path("d/day=2/part-10.parquet"), numbered_sessions(3, 5));
  write_parquet(path("d/day=2/part-3.parquet"), {{"other", arrow_column<double>({})}});
  write_parquet(path("d/day=2/part-2.parquet"),
                {{"items", arrow_lists({{}, {1}, {2, 2}})}, {"Row", arrow_column<int8_t>({0, 1, 2})}});
  for (const char* name : {"d/_temporary/part-0.parquet", "d/.hidden.parquet", "d/_metadata"}) {
    write_parquet(path(name), numbered_sessions(9, 10));
  }
  for (const char* name : {"d/_SUCCESS", "d/schema.json", "d/day=2/part-2.parquet.crc"}) {
    folder().write(name, "not Parquet");
  }
  const auto loader = make_loader(parquet_files({path("d")}));
  const Batch batch = loader->open(0)().value_or(Batch());
  EXPECT_THAT(to_vector(batch["Row"]), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(to_vector(batch["day"]), ElementsAre(2, 2, 2, 2, 2, 10));
}

TEST_F(ParquetLoading, FilesThatCannotBeReadAreNamed) {
  const std::string whole = read_bytes(write_parquet(path("d/a.parquet"), numbered_sessions(0, 9)));
  folder().write("d/b.parquet", whole.substr(0, whole.size() / 2));
  EXPECT_TRUE(fails<IoError>([&] { parquet_files({path("d")}); }, {"b.parquet", "cut short"}));
  EXPECT_TRUE(fails<IoError>([&] { parquet_files({path("absent")}); }, {"absent", "no such file"}));
  EXPECT_TRUE(fails<IoError>([&] { parquet_files({folder().write("a.csv", "a,b\n1,2\n")}); }, {"not a Parquet file"}));
  std::filesystem::create_directory(path("empty"));
  EXPECT_TRUE(fails<IoError>([&] { parquet_files({path("empty")}); }, {"empty'", "no Parquet files"}));
}

TEST_F(ParquetLoading, AValueThatDoesNotFitNamesItsFileColumnAndRow) {
  const auto refuses = [&](const std::shared_ptr<arrow::Array>& column, Feature feature, std::string_view cause) {
    feature.name = "x";
    return fails<DataError>([&] { read({{"x", column}}, Schema({feature})); }, {"a.parquet', column 'x'", cause});
  };
  EXPECT_TRUE(refuses(arrow_lists({{1}, {2}, {3, 50}}), {.is_list = true, .cardinality = 50},
                      "row 3: the id 50 is outside the schema's range of 0 to 49"));
  EXPECT_TRUE(refuses(arrow_column<int64_t>({-1}), {}, "negative"));
  EXPECT_TRUE(refuses(arrow_column<double>({1, 1.5}), {}, "row 2: 1.5 is not a whole number"));
  EXPECT_TRUE(refuses(arrow_column<double>({1e300}), {.kind = FeatureKind::Continuous}, "float32"));
  EXPECT_TRUE(refuses(arrow_column<uint64_t>({UINT64_MAX}), {.kind = FeatureKind::Other}, "int64"));
  EXPECT_TRUE(refuses(arrow_column<int64_t>({std::nullopt}), {.tags = {kItemIdTag}}, "item id is missing"));
  EXPECT_TRUE(refuses(arrow_column<std::string>({"a"}), {}, "string"));
  EXPECT_TRUE(refuses(arrow_column<int64_t>({1}), {.is_list = true}, "single values"));
  EXPECT_TRUE(refuses(arrow_lists({{1}}), {}, "not a list"));
  EXPECT_TRUE(fails<DataError>([&] { read(numbered_sessions(0, 2), Schema({{.name = "item"}})); },
                               {"a.parquet' has no column 'item'", "did you mean 'items'"}));
}

TEST_F(ParquetLoading, MissingValuesBecomeZeroWithOneWarningOrAreRefused) {
  const ParquetColumns columns = {{"price", arrow_column<double>({2, std::nullopt, NAN})}};
  EXPECT_TRUE(are_close(read(columns, {})["price"], at::tensor({2.F, 0.F, 0.F})));
  EXPECT_EQ(log().count("missing"), 1);
  EXPECT_THAT(log().text(), HasSubstr("column 'price', row 2"));
  EXPECT_TRUE(fails<DataError>([&] { read(columns, {}, {.engine = {"parquet", {{"missing_values", "refuse"}}}}); },
                               {"column 'price', row 2"}));
}

TEST_F(ParquetLoading, ShufflingDependsOnTheSeedAndTheEpochAlone) {
  const auto files = sessions(200, 30);
  const auto order = [&](LoaderOptions options, int64_t epoch) {
    options.shuffle = true;
    const auto loader = make_loader(files, {.loader = options, .shuffle_buffer_size = 50});
    return joined_rows(rows_of_batches(loader->open(epoch)));
  };
  const std::vector<int64_t> first = order({}, 0);
  EXPECT_TRUE(std::ranges::is_permutation(first, to_vector(at::arange(200))));
  EXPECT_LT(at::tensor(first).diff().eq(1).sum().item<int64_t>(), 20);
  EXPECT_EQ(order({.batch_size = 7, .num_workers = 2}, 0), first);
  EXPECT_NE(order({}, 1), first);
  EXPECT_NE(order({.seed = 1}, 0), first);
}

void expect_fair_shares(const std::shared_ptr<const DataFiles>& files, int64_t rows, LoaderOptions options) {
  std::vector<int64_t> seen;
  const int64_t turn = options.batch_size * options.world_size;
  for (options.rank = 0; options.rank < options.world_size; ++options.rank) {
    const auto loader = make_loader(files, {.loader = options, .shuffle_buffer_size = 4});
    const IdLists batches = rows_of_batches(loader->open(1));
    const std::vector<int64_t> own = joined_rows(batches);
    EXPECT_EQ(loader->num_batches(), std::ssize(batches));
    EXPECT_EQ(loader->num_samples(), std::ssize(own));
    if (options.drop_last || (options.shuffle && rows >= options.world_size)) {
      EXPECT_EQ(std::ssize(batches), (rows + (options.drop_last ? 0 : turn - 1)) / turn);
    }
    for (int64_t done = 0; done <= std::ssize(batches); ++done) {
      EXPECT_EQ(rows_of_batches(loader->open_at(1, done)), IdLists(batches.begin() + done, batches.end()));
    }
    seen.insert(seen.end(), own.begin(), own.end());
  }
  std::ranges::sort(seen);
  EXPECT_EQ(std::ranges::adjacent_find(seen), seen.end());
  EXPECT_EQ(std::ssize(seen), options.drop_last ? rows / turn * turn : rows);
}

TEST_F(ParquetLoading, RanksShareEveryRowOnceAndResumeAtAnyBatch) {
  for (const int64_t rows : {2, 19, 23}) {
    const auto files = sessions(rows, 5);
    for (const int64_t world_size : {1, 3}) {
      for (const int flags : {0, 1, 2, 3}) {
        SCOPED_TRACE(::testing::Message() << rows << " rows, " << world_size << " ranks, flags " << flags);
        expect_fair_shares(
            files, rows,
            {.batch_size = 3, .shuffle = flags > 1, .drop_last = flags % 2 == 1, .world_size = world_size});
      }
    }
  }
}

TEST_F(ParquetLoading, OtherRanksRowGroupsAndThoseBeforeAResumeAreNotRead) {
  const auto files_read = [&](const LoaderOptions& options, int64_t batches_done) {
    int needed = 0;
    for (int64_t part = 0; part < 4; ++part) {
      write_parquet(path("d/" + std::to_string(part)), numbered_sessions(part * 10, (part + 1) * 10));
    }
    const auto loader = make_loader(parquet_files({path("d")}), {.loader = options, .shuffle_buffer_size = 5});
    for (int64_t part = 0; part < 4; ++part) {
      const std::string name = "d/" + std::to_string(part);
      const std::string bytes = read_bytes(path(name));
      write_parquet(path(name), numbered_sessions(100, 110));
      needed +=
          fails<DataError>([&] { rows_of_batches(loader->open_at(0, batches_done)); }, {name, "has changed"}) ? 1 : 0;
      folder().write(name, bytes);
    }
    return needed;
  };
  EXPECT_EQ(files_read({.batch_size = 5, .shuffle = true}, 0), 4);
  EXPECT_EQ(files_read({.batch_size = 5, .shuffle = true, .rank = 1, .world_size = 2}, 0), 2);
  EXPECT_EQ(files_read({.batch_size = 5, .shuffle = true}, 7), 1);
}

TEST_F(ParquetLoading, TenTimesTheRowsInOneGroupTakeTheSameMemory) {
  const auto peak_bytes = [&](int64_t rows) {
    const auto loader = make_loader(sessions(rows, rows),
                                    {.loader = {.batch_size = 500, .shuffle = true}, .shuffle_buffer_size = 1000});
    const int64_t before = arrow::default_memory_pool()->bytes_allocated();
    int64_t peak = 0;
    int64_t seen = 0;
    const BatchReader next = loader->open(0);
    while (const std::optional<Batch> batch = next()) {
      peak = std::max(peak, arrow::default_memory_pool()->bytes_allocated() - before);
      // The loader's own memory is its buffer, so no row can come further from its place than that.
      EXPECT_LT(((*batch)["row"] - seen).abs().max().item<int64_t>(), 1500);
      seen += num_rows(*batch);
    }
    EXPECT_EQ(seen, rows);
    return peak;
  };
  const int64_t small = peak_bytes(10'000);
  EXPECT_GT(small, 0);
  EXPECT_LT(peak_bytes(100'000), small * 5 / 4);
}

TEST_F(ParquetLoading, InferenceSeesEveryFileAndWarnsOfWhatItLeavesOut) {
  const auto columns = [](int64_t id) -> ParquetColumns {
    return {{"item_id-list", arrow_lists({{1, id}})},
            {"item_id-list_length", arrow_column<int64_t>({2})},
            {"brands", arrow_lists({{3, 3}})},
            {"session_id", arrow_column<int32_t>({7})},
            {"start", arrow_column<int64_t>({1'600'000'000})},
            {"change", arrow_column<int64_t>({-2})},
            {"is_new", arrow_column<bool>({true})},
            {"title", arrow_column<std::string>({"a"})}};
  };
  ParquetColumns wider = columns(5'000'000);
  wider.emplace_back("late", arrow_column<float>({1}));
  const std::vector<std::filesystem::path> paths = {write_parquet(path("a"), columns(9)),
                                                    write_parquet(path("b"), wider)};
  EXPECT_EQ(infer_schema(paths, {.logger = Logger(log().logger())}),
            Schema({{.name = "item_id-list", .is_list = true, .cardinality = 5'000'001, .tags = {kItemIdTag}},
                    {.name = "brands", .is_list = true, .cardinality = 4},
                    {.name = "session_id", .kind = FeatureKind::Other, .tags = {"session_id"}},
                    {.name = "start", .kind = FeatureKind::Other},
                    {.name = "change", .kind = FeatureKind::Continuous},
                    {.name = "is_new", .cardinality = 2}}));
  EXPECT_TRUE(mentions(log().text(), {"out 'title'", "out 'late'", "out 'item_id-list_length'"}));
  const Schema chosen = infer_schema(paths, {.columns = {"is_new"}, .item_column = "Brands"});
  EXPECT_THAT(chosen.names(), ElementsAre("is_new", "brands"));
  EXPECT_EQ(chosen.item_id().name, "brands");
  EXPECT_TRUE(fails<DataError>([&] { infer_schema(paths, {.item_column = "title"}); }, {"'title'", "string"}));
  EXPECT_TRUE(fails<DataError>([&] { infer_schema(paths, {.columns = {"change"}, .item_column = "change"}); }, {"-2"}));
}

/// Notes the rows that it is given, and predicts them.
TrainerConfig row_noting_config(const DataSource& data, std::vector<int64_t>& seen, const JsonObject& changes) {
  const torch::nn::Linear weight(1, 1);
  const auto forward = [weight, &seen](const Batch& batch) {
    const std::vector<int64_t> rows = to_vector(batch["row"]);
    seen.insert(seen.end(), rows.begin(), rows.end());
    return ModelOutput{.loss = weight->weight.sum() * batch["items"].size(1), .predictions = batch["row"]};
  };
  TrainerConfig config{.model = from_module(weight, forward), .args = quiet_args(changes), .train_dataset = data};
  config.args.per_device_train_batch_size = 4;
  config.args.shuffle_buffer_size = 6;
  return config;
}

TEST_F(ParquetLoading, ATrainerResumesOnTheSameRowsAndRefusesOtherFiles) {
  const auto files = sessions(22, 5);
  std::vector<int64_t> unbroken;
  Trainer(row_noting_config(files, unbroken, {})).train();
  EXPECT_EQ(unbroken.size(), 66U);
  EXPECT_FALSE(std::is_sorted(unbroken.begin(), unbroken.begin() + 22));

  const JsonObject saving = {
      {"output_dir", path("run")}, {"resume_from_checkpoint", "auto"}, {"save_strategy", "epoch"}};
  std::vector<int64_t> joined;
  TrainerConfig stopping = row_noting_config(files, joined, saving);
  stopping.callbacks = {interrupt_at(8)};
  Trainer(stopping).train();
  const auto others = parquet_files({write_parquet(path("others"), numbered_sessions(1, 23), 5)}, session_schema());
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(row_noting_config(others, joined, saving)).train(); },
                                   {"train_files was", "22 rows"}));
  Trainer(row_noting_config(files, joined, saving)).train();
  EXPECT_EQ(joined, unbroken);
}

TEST(ParquetRanks, TrainOnEachRowOnceAndPredictInTheFilesOrder) {
  if (!is_rank_of(2)) {
    return;
  }
  const TempFolder folder;
  const auto files = parquet_files({write_parquet(folder / "same", numbered_sessions(0, 17), 5)});
  std::vector<int64_t> seen;
  Trainer trainer(row_noting_config(files, seen, {{"num_train_epochs", 1}, {"per_device_eval_batch_size", 3}}));
  EXPECT_EQ(trainer.train().global_step, 3);
  EXPECT_EQ(reduce_value(std::accumulate(seen.begin(), seen.end(), 0.0), ReduceOp::Sum), 16 * 17 / 2);
  EXPECT_TRUE(are_close(trainer.predict(files).predictions, at::arange(17)));
  const auto own = parquet_files({write_parquet(folder / "own", numbered_sessions(get_rank(), 9 + get_rank()))});
  EXPECT_TRUE(fails<DataError>([&] { trainer.predict(own); }, {"fingerprint", "per_rank"}));
}

}  // namespace
}  // namespace stoker::test
