#include <stoker/tabular/table.h>

#include "support/testing.h"

namespace stoker::test {
namespace {

TEST(TableLists, ComeFromJsonAndFromCsv) {
  const TempFolder folder;
  using Lists = std::vector<std::vector<std::string>>;
  const Lists expected = {{"a:", "[", "1.50", R"({"z":[],"a":null})"}, {}, {}};
  const std::string lines = R"({"id": 1, "x": ["a:", "[", 1.50, {"z": [], "a": null}]}
{"id": 2}
{"id": "[3]", "x": []})";
  const tabular::Table table = tabular::read_table(folder.write("a.jsonl", lines));
  EXPECT_EQ(table.lists("x"), expected);
  EXPECT_THAT(table.records(), ElementsAre(R"({"id":"1","x":["a:","[",1.50,{"z":[],"a":null}]})", R"({"id":"2"})",
                                           R"({"id":"[3]","x":[]})"));
  EXPECT_TRUE(fails<DataError>([&] { table.lists("id"); }, {"line 1", "'id'", "not a list"}));
  EXPECT_TRUE(fails<DataError>([&] { table.texts("x"); }, {"not a single value"}));

  const std::string csv = "id,x\n1,\"[\"\"a\"\", 2]\"\n2,\n";
  EXPECT_EQ(tabular::read_table(folder.write("a.csv", csv)).lists("x"), (Lists{{"a", "2"}, {}}));
  EXPECT_TRUE(fails<DataError>([&] { tabular::read_table(folder.write("b.csv", csv + "3,['a']\n")).lists("x"); },
                               {"line 4", "as JSON"}));
}

}  // namespace
}  // namespace stoker::test
