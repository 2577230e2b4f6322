#include "shoal/framework/options.h"

#include <gmock/gmock.h>

#include "support/refusal.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::refusal;

Options job_of(std::string_view toml) {
  return Options::from_text(toml, "job.toml");
}

TEST(Options, ReadsEveryType) {
  Options job = job_of(R"(
    shuffle = true
    epochs = 3
    rate = 0.5
    name = "x"
    inputs = ["a", "b"]
    widths = [4, 2]
    betas = [0.9, 1])");
  EXPECT_TRUE(job.flag("shuffle", false));
  EXPECT_EQ(job.integer("epochs", 7), 3);
  EXPECT_EQ(job.number("rate"), 0.5);
  EXPECT_EQ(job.number("epochs"), 3.0);
  EXPECT_EQ(job.choice("name", {"x", "y"}), "x");
  EXPECT_THAT(job.texts("inputs"), ElementsAre("a", "b"));
  EXPECT_THAT(job.integers("widths"), ElementsAre(4, 2));
  EXPECT_THAT(job.numbers("betas"), ElementsAre(0.9, 1.0));
  EXPECT_THAT(job.texts("name"), ElementsAre("x"));
  EXPECT_THAT(job.integers("epochs"), ElementsAre(3));
  EXPECT_NO_THROW(job.refuse_unknown_keys());
}

TEST(Options, StoresFallbacksInTheSharedTable) {
  Options job;
  Options train = job.table("train");
  EXPECT_EQ(train.integer("epochs", 2), 2);
  EXPECT_EQ(train.number("rate", 1.0), 1.0);
  EXPECT_THAT(train.integers("cutoffs", std::vector<Index>{10, 50}), ElementsAre(10, 50));
  EXPECT_THAT(train.paths("files"), IsEmpty());
  EXPECT_THAT(job.tables("layers"), IsEmpty());
  EXPECT_EQ(job.to_toml(), "[train]\ncutoffs = [10, 50]\nepochs = 2\nrate = 1.0\n");
  EXPECT_THAT(job.table("train").keys(), ElementsAre("cutoffs", "epochs", "rate"));
}

TEST(Options, AWrongTypeSaysWhatWasExpectedAndFound) {
  Options t = job_of("[t]\na = 'ten'\nb = 1.5\nc = [1,\n true]\nd = 2024-01-01\ne = {}\nf = inf").table("t");
  EXPECT_EQ(refusal([&] { t.integer("a"); }),
            "job.toml:2: t.a: expected an integer, found the string \"ten\"");
  EXPECT_EQ(refusal([&] { t.integer("b"); }), "job.toml:3: t.b: expected an integer, found the number 1.5");
  EXPECT_EQ(refusal([&] { t.flag("c"); }), "job.toml:4: t.c: expected true or false, found a list");
  EXPECT_EQ(refusal([&] { t.numbers("c"); }), "job.toml:5: t.c: expected a number, found the boolean true");
  EXPECT_EQ(refusal([&] { t.text("d"); }),
            "job.toml:6: t.d: expected a string, found the date or time 2024-01-01");
  EXPECT_EQ(refusal([&] { t.table("b"); }), "job.toml:3: t.b: expected a table, found the number 1.5");
  EXPECT_EQ(refusal([&] { t.tables("e"); }),
            "job.toml:7: t.e: expected an array of tables, each under [[t.e]], found a table");
  EXPECT_EQ(refusal([&] { t.number("f"); }), "job.toml:8: t.f: expected a finite number, found inf");
}

TEST(Options, ANumberOutOfBoundsGivesTheRange) {
  Options job = job_of("a = 0\nb = 1.5");
  EXPECT_EQ(job.integer("a", {}, {0, 0}), 0);
  EXPECT_EQ(refusal([&] { job.integer("a", {}, {.low = 1}); }), "job.toml:1: a: must be at least 1, found 0");
  EXPECT_EQ(refusal([&] { job.integers("a", {}, {.high = -1}); }),
            "job.toml:1: a: must be at most -1, found 0");
  EXPECT_EQ(refusal([&] { job.number("b", {}, {0, 1}); }), "job.toml:2: b: must be from 0 to 1, found 1.5");
}

TEST(Options, ABadChoiceGetsASuggestion) {
  Options job = job_of("a = 'adma'\nb = \"\\u001b[2J\"");
  EXPECT_EQ(refusal([&] { job.choice("a", {"sgd", "adam"}); }),
            "job.toml:1: a: unknown value 'adma'; did you mean 'adam'?");
  EXPECT_EQ(refusal([&] { job.choice("b", {"sgd", "adam"}); }),
            "job.toml:2: b: unknown value '\\u001B[2J'; expected one of: sgd, adam");
}

TEST(Options, AMissingKeyIsReportedAsItsMisspelling) {
  Options train = job_of("[train]\nbatchsize = 1").table("train");
  EXPECT_EQ(refusal([&] { train.integer("epochs"); }), "job.toml:1: train.epochs: this key is required");
  EXPECT_EQ(
      refusal([&] { train.integer("batch_size"); }),
      "job.toml:2: train.batchsize: unknown key; did you mean 'batch_size'? train.batch_size is required");
}

TEST(Options, AMissingKeyIsReportedAsTheMisspellingOfItsTable) {
  Options job = job_of("[trian]\nepochs = 1");
  EXPECT_EQ(refusal([&] { job.table("train").integer("epochs"); }),
            "job.toml:1: trian: unknown key; did you mean 'train'? train.epochs is required");
}

TEST(Options, KnownKeysAndSiblingTablesAreNotTakenForMisspellings) {
  Options job = job_of("beta1 = 1\n[tables.item]\n[tables.item2]\ndim = 1");
  job.number("beta1");
  EXPECT_EQ(refusal([&] { job.number("beta2"); }), "job.toml: beta2: this key is required");
  EXPECT_EQ(refusal([&] { job.table("tables").table("item").integer("dim"); }),
            "job.toml:2: tables.item.dim: this key is required");
}

TEST(Options, RefusesAMisspeltTable) {
  Options job = job_of("\n[trian]\nepochs = 1");
  job.table("train").integer("epochs", 1);
  EXPECT_EQ(refusal([&] { job.refuse_unknown_keys(); }),
            "job.toml:2: trian: unknown key; did you mean 'train'?");
}

TEST(Options, RefusesAnUnknownKeyInsideAnArrayOfTables) {
  Options job = job_of("[[layers]]\nname = 'encoder'\nblcoks = 2");
  Options layer = job.tables("layers").at(0);
  layer.text("name");
  EXPECT_FALSE(layer.has("blocks"));
  EXPECT_EQ(refusal([&] { job.refuse_unknown_keys(); }),
            "job.toml:3: layers.encoder.blcoks: unknown key; did you mean 'blocks'?");
}

TEST(Options, ListingKeysDoesNotAskForThem) {
  const Options job = job_of("b = 1\na = 2");
  EXPECT_THAT(job.keys(), ElementsAre("a", "b"));
  EXPECT_EQ(refusal([&] { job.refuse_unknown_keys(); }), "job.toml:2: a: unknown key");
}

TEST(Options, MembersGoByNameOrElseByNumber) {
  const std::vector<Options> layers = job_of("[[layers]]\nname = 'a.b'\n[[layers]]\nx = 1").tables("layers");
  EXPECT_EQ(layers.at(0).where(), "job.toml:1: layers.\"a.b\"");
  EXPECT_EQ(layers.at(1).where("x"), "job.toml:4: layers.1.x");
  EXPECT_EQ(layers.at(1).where("absent"), "job.toml:3: layers.1.absent");
}

TEST(Suggest, NamesTheNearestCandidateOrListsThemAll) {
  EXPECT_EQ(suggest("Batch-Size", {"epochs", "batch_size"}), "; did you mean 'batch_size'?");
  EXPECT_EQ(suggest("adamww", {"adam", "adamw"}), "; did you mean 'adamw'?");
  EXPECT_EQ(suggest("x", {"y", "z"}), "; expected one of: y, z");
  EXPECT_EQ(suggest("x", {}), "");
}

}  // namespace
}  // namespace shoal
