#include "support/testing.h"

namespace stoker::test {
namespace {

Schema shop_schema() {
  return Schema({{.name = "items", .is_list = true, .cardinality = 100, .tags = {"item", "id"}},
                 {.name = "last_item", .cardinality = 100, .tags = {"item_id"}},
                 {.name = "price", .kind = FeatureKind::Continuous, .is_list = true},
                 {.name = "start", .kind = FeatureKind::Other, .tags = {"time"}},
                 {.name = "shop"}});
}

TEST(Schema, SelectsByNameAndByTag) {
  const Schema schema = shop_schema();
  EXPECT_EQ(schema.item_id().name, "items");
  EXPECT_EQ(schema.excluding_by_name({"items"}).item_id().name, "last_item");
  EXPECT_THAT(schema.select_by_tag("item_id").names(), ElementsAre("items", "last_item"));
  EXPECT_THAT(schema.select_by_tag("item").names(), ElementsAre("items", "last_item"));
  EXPECT_THAT(schema.select_by_tag("list").excluding_by_tag("categorical").names(), ElementsAre("price"));
  EXPECT_THAT(schema.select_by_name({"shop", "price"}).names(), ElementsAre("shop", "price"));
  EXPECT_TRUE(fails<ArgumentError>([&] { schema.select_by_name({"prise"}); }, {"did you mean 'price'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { schema.excluding_by_tag("item").item_id(); }, {"item_id", "shop"}));
}

TEST(Schema, RefusesFeaturesThatClash) {
  EXPECT_TRUE(fails<ArgumentError>([] { Schema({{.name = "a"}, {.name = "a"}}); }, {"two features named 'a'"}));
  EXPECT_TRUE(
      fails<ArgumentError>([] { Schema({{.name = "a", .is_list = true}, {.name = "a_length"}}); }, {"a_length"}));
  const Schema two({{.name = "a", .tags = {kItemIdTag}}, {.name = "b", .tags = {kItemIdTag}}});
  EXPECT_TRUE(fails<ArgumentError>([&] { two.item_id(); }, {"several", "a, b"}));
}

TEST(Schema, ReadsEachSpellingOfMerlinsJson) {
  const Schema expected({{.name = "items", .is_list = true, .cardinality = 52, .tags = {"item_id"}},
                         {.name = "flag", .cardinality = 1},
                         {.name = "age", .kind = FeatureKind::Continuous},
                         {.name = "day", .kind = FeatureKind::Other}});
  for (const std::string items :
       {R"("valueCount": {"min": "2", "max": "9"}, "intDomain": {"min": "1", "max": "51", "isCategorical": true},
           "annotation": {"tag": ["item_id"]})",
        R"("value_count": {"min": 2}, "type": "INT", "int_domain": {"max": 51}, "annotation": {"tag": ["item_id"]})",
        R"("intDomain": {"max": "51"}, "annotation": {"tag": ["Tags.ITEM_ID", "Tags.CATEGORICAL", "Tags.LIST"]})",
        R"("valueCount": {}, "intDomain": {"max": "51"},
           "annotation": {"tag": ["categorical", "item_id"], "extraMetadata": [{"is_list": true}]})"}) {
    EXPECT_EQ(Schema::from_json(JsonObject::parse(R"({"feature": [{"name": "items", )" + items + R"(},
        {"name": "flag", "valueCount": {"min": "1", "max": "1"}, "intDomain": {"isCategorical": true}},
        {"name": "age", "type": "FLOAT"}, {"name": "day", "type": "INT", "intDomain": {"min": "-1"}}]})")),
              expected)
        << items;
  }
}

TEST(Schema, GoesThroughAFileUnchanged) {
  const TempFolder folder;
  save_schema(shop_schema(), folder / "schema.json");
  EXPECT_EQ(load_schema(folder.path()), shop_schema());
}

TEST(Schema, AFileThatIsNotOneIsNamedWithTheCause) {
  const TempFolder folder;
  const auto refuses = [&](std::string_view text, std::string_view cause) {
    return fails<IoError>([&] { load_schema(folder.write("s.json", text)); }, {"s.json", cause});
  };
  EXPECT_TRUE(refuses(R"({"columns": []})", "'feature'"));
  EXPECT_TRUE(refuses(R"({"feature": []})", "no features"));
  EXPECT_TRUE(refuses(R"({"feature": [3]})", "feature 1"));
  EXPECT_TRUE(refuses(R"({"feature": [{"name": "a", "intDomain": {"max": "many", "isCategorical": true}}]})", "('a')"));
  EXPECT_TRUE(refuses("feature {\n  name: \"a\"\n}\n", "text format"));
}

}  // namespace
}  // namespace stoker::test
