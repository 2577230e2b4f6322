#include <gmock/gmock.h>

#include "shoal/framework/options.h"
#include "support/refusal.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::refusal;

class OptionsSet : public ::testing::Test {
 protected:
  std::string refusal_of(std::string_view assignment) {
    const std::string before = job_.to_toml();
    std::string message = refusal([&] { job_.set(assignment); });
    EXPECT_EQ(job_.to_toml(), before);
    return message;
  }

  Options job_ = Options::from_text(R"(
    seed = 1
    layers = [{name = "encoder"}, {name = "a.b=c"}, {name = "twin"}, {name = "twin"}])",
                                    "job.toml");
};

TEST_F(OptionsSet, TakesTomlValuesAndMakesTables) {
  job_.set("seed=2");
  job_.set("train.sparse.betas = [0.9, 0.98]");
  job_.set("train.note=' 12 '");
  EXPECT_EQ(job_.integer("seed"), 2);
  EXPECT_THAT(job_.table("train").table("sparse").numbers("betas"), ElementsAre(0.9, 0.98));
  EXPECT_EQ(job_.table("train").text("note"), " 12 ");
}

TEST_F(OptionsSet, TextGettersSeeWhatWasTypedAndStoreIt) {
  for (const std::string typed : {"day_*.tsv", "a=b", "", "it's", "[0-9].csv", "2024", "2024-01-01", "1.10",
                                  "true", "0x10", "1#2", "inf", "1\nseed = 5", "caf\u00e9"}) {
    job_.set("name=" + typed);
    EXPECT_THAT(job_.texts("name"), ElementsAre(typed));
    EXPECT_EQ(Options::from_text(job_.to_toml(), "saved").text("name"), typed);
  }
  EXPECT_EQ(job_.integer("seed"), 1);
}

TEST_F(OptionsSet, PicksMembersByNameOrNumber) {
  job_.set("layers.encoder.blocks=8");
  job_.set("layers.\"a.b=c\".blocks=9");
  job_.set("layers.2={blocks = 10}");
  job_.set("layers.3.blocks=11");
  std::vector<Index> blocks;
  for (Options& layer : job_.tables("layers")) {
    blocks.push_back(layer.integer("blocks"));
  }
  EXPECT_THAT(blocks, ElementsAre(8, 9, 10, 11));
}

TEST_F(OptionsSet, RefusesAMemberThatItCannotPick) {
  EXPECT_EQ(refusal_of("layers.encodr.x=1"),
            "--set layers.encodr.x: layers has no member named 'encodr'; did you mean 'encoder'?");
  EXPECT_EQ(refusal_of("layers.4.x=1"), "--set layers.4.x: the members of layers are numbered 0 to 3");
  EXPECT_THAT(refusal_of("layers.a.b.x=1"), HasSubstr("expected one of: encoder, \"a.b=c\", 2, 3"));
  EXPECT_THAT(refusal_of("layers.twin.x=1"), HasSubstr("several members of layers are named 'twin'"));
  EXPECT_EQ(refusal_of("layers.encoder=1"), "--set layers.encoder: expected a table, found the integer 1");
}

TEST_F(OptionsSet, RefusesAMalformedAssignment) {
  EXPECT_EQ(refusal_of("train.epochs"), "--set train.epochs: expected KEY=VALUE");
  EXPECT_EQ(refusal_of("seed.x=1"), "--set seed.x: seed is the integer 1, not a table");
  EXPECT_EQ(refusal_of("name=caf\xE9"), "--set name: is not valid UTF-8");
  EXPECT_THAT(refusal_of("a.b=" + std::string(32, '[') + std::string(32, ']')),
              HasSubstr("more than 32 deep"));
  for (const char* assignment : {"=1", "a..b=1", "a.=1", "a b=1", "#a=1", "[a]\nb=1", "[a] #=1", "[=1"}) {
    EXPECT_THAT(refusal_of(assignment), HasSubstr("expected a key")) << assignment;
  }
}

TEST_F(OptionsSet, LaterErrorsPointAtTheCommandLine) {
  Options job;
  job.set("seed=ten");
  job.set("trian.epochs=1");
  job.table("train");
  EXPECT_EQ(refusal([&] { job.integer("seed"); }),
            "--set seed: expected an integer, found the string \"ten\"");
  EXPECT_EQ(refusal([&] { job.refuse_unknown_keys(); }), "--set trian: unknown key; did you mean 'train'?");
}

}  // namespace
}  // namespace shoal
