#include "shoal/engine/job.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/refusal.h"

namespace shoal::testing {
namespace {

TEST(CompareJobs, AKeyThatTheCheckpointPredatesMayOnlyHaveItsDefault) {
  const Options saved = Options::from_text("tables.item.dim = 8", "saved");
  Options job = Options::from_text("tables.item.dim = 8", "job");
  job.table("tables").table("item").integer("newer", 1);
  EXPECT_THAT(compare_jobs(job, saved, Reuse::resume), ::testing::IsEmpty());
  job.set("tables.item.newer=2");
  EXPECT_THAT(refusal([&] { compare_jobs(job, saved, Reuse::resume); }),
              ::testing::HasSubstr("tables.item.newer"));
}

Options loaded_rows(std::string_view data, const std::string& assignment = "seed=1") {
  Options options = Options::from_text(fmt::format("[data]\nkind = 'rows'\n{}", data), "job");
  options.set(assignment);
  return Job(options).options;
}

TEST(CompareJobs, AColumnKeepsItsMeaning) {
  constexpr std::string_view kData = R"(
    columns.label = {type = "label"}
    columns.n = {type = "number"}
    columns.b = {type = "bucket", boundaries = [1, 2]}
    columns.id = {type = "id"}
    columns.x = {type = "cross", of = ["id", "b"]})";
  const auto compare = [&](const std::string& change) {
    return compare_jobs(loaded_rows(kData, "data.columns." + change), loaded_rows(kData), Reuse::resume);
  };
  for (const std::string change :
       {"label.positive_from=4", "n.default=1", "n.log1p=true", "n.standardize=true", "b.boundaries=[1, 3]",
        "id.missing=NA", "x.of=['b', 'id']"}) {
    EXPECT_THAT(refusal([&] { compare(change); }), ::testing::HasSubstr(change.substr(0, change.find('='))));
  }
  EXPECT_EQ(compare("id.from=item").size(), 1);
}

TEST(CompareJobs, AHeaderThatIsNowFoundFromTheFileIsNoChange) {
  constexpr std::string_view kData = "columns.label = {type = 'label', from = '1'}";
  EXPECT_THAT(compare_jobs(loaded_rows(kData), loaded_rows(kData, "data.header=true"), Reuse::resume),
              ::testing::IsEmpty());
}

}  // namespace
}  // namespace shoal::testing
