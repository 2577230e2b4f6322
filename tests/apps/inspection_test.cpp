#include "shoal/engine/inspection.h"

#include "io/checkpoint_fixture.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;
using Inspection = CheckpointFixture;

TEST_F(Inspection, ShowsTheCountFilterOfTheTablesThatHaveOne) {
  TableShard filtered = make_shard({.name = "item", .dim = 2, .has_waiting = true, .sketch_words = 8}, {1});
  filtered.waiting = 2;
  filtered.read_waiting = [](Index, Index) {
    return WaitingIds{.ids = {2, 3}, .counts = {1, 1}, .last_seen = {4, 5}};
  };
  filtered.read_sketch = [](Index, Index count) {
    return std::vector<std::uint32_t>(static_cast<std::size_t>(count));
  };
  write_checkpoint(all, folder, {}, {}, {filtered, make_shard({.name = "user", .dim = 3}, {1})});

  const std::string report = inspect({{run.string()}, true, true});
  EXPECT_THAT(report, HasSubstr(R"("format_version":2)"));
  EXPECT_THAT(report, HasSubstr(R"("item":{"rows":1,"dim":2,"waiting":2,"sketch_words":8})"));
  EXPECT_THAT(report, HasSubstr(R"("user":{"rows":1,"dim":3})"));
}

}  // namespace
}  // namespace shoal::testing
