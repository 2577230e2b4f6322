// A damaged checkpoint is refused, and a failed save harms nothing.
#include <cmath>
#include <optional>

#include "io/checkpoint_fixture.h"
#include "io/file_size_limit.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class DistributedCheckpointDamage : public CheckpointFixture {
 protected:
  void replace_last_shard(const fs::path& other) {
    on_rank_zero([&] { fs::copy_file(other, shard, fs::copy_options::overwrite_existing); });
  }
  auto opening() const {
    return [this] {
      const CheckpointReader reader(saved);
    };
  }

  fs::path saved = save(5);
  fs::path shard = saved / last_shard(5);
  TableRows last_rows = make_rows(item_schema(), ids_of(all.size() - 1, all.size(), kIds), 0);
};

TEST_F(DistributedCheckpointDamage, AMissingShard) {
  on_rank_zero([&] { fs::remove(shard); });
  EXPECT_THAT(opening(), throws_naming(shard.string(), "No such file"));
}

TEST_F(DistributedCheckpointDamage, ATruncatedShard) {
  on_rank_zero([&] { fs::resize_file(shard, fs::file_size(shard) - 1); });
  EXPECT_THAT(opening(), throws_naming(shard.string(), "truncated"));
}

TEST_F(DistributedCheckpointDamage, AManifestThatIsNotHdf5) {
  on_rank_zero([&] { std::ofstream(saved / "checkpoint.h5") << "text"; });
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(opening(), throws_naming("checkpoint.h5"));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST_F(DistributedCheckpointDamage, AShardOfAnotherStep) {
  replace_last_shard(save(6) / last_shard(6));
  EXPECT_THAT(opening(), throws_naming(shard.string(), "'step' is 6, not 5"));
}

TEST_F(DistributedCheckpointDamage, AShardOfAnotherRunAtTheSameStep) {
  replace_last_shard(save_in(scratch.path() / "other", 5, 1) / last_shard(5));
  EXPECT_THAT(opening(), throws_naming(shard.string(), "table 'item'", "another checkpoint"));
}

TEST_F(DistributedCheckpointDamage, DamagedRowsAreNeverPassedOn) {
  on_rank_zero([&] { flip_a_bit(shard, last_rows.state[0]); });
  const CheckpointReader reader(saved);
  const auto load = [&] {
    reader.read_rows(
        "item", [&](Id id) { return id == last_rows.ids[0]; }, [](const TableRows&) { ADD_FAILURE(); });
  };
  EXPECT_THAT(load, throws_naming(shard.string(), "/optimizer/tables/item/m", "checksum"));
  EXPECT_THAT([&] { reader.verify(); }, throws_naming(shard.string()));
}

TEST_F(DistributedCheckpointDamage, ADamagedParameter) {
  on_rank_zero([&] { flip_a_bit(saved / "checkpoint.h5", dense[0].values); });
  const CheckpointReader reader(saved);
  EXPECT_THAT([&] { reader.dense(); }, throws_naming("checkpoint.h5", "/dense/head.weight", "checksum"));
  EXPECT_THAT([&] { reader.verify(); }, throws_naming("/dense/head.weight"));
}

class DistributedCheckpointFailure : public CheckpointFixture {
 protected:
  void SetUp() override { save(1); }

  void TearDown() override {
    barrier(all);
    expect_latest(1);
    EXPECT_THAT(names_in(folder), ElementsAre("latest", "step-1"));
  }

  auto saving(Index step, const TableShard& table) {
    return [=, this] {
      write_checkpoint(all, folder, {.step = step}, dense, {table});
    };
  }

  TableShard spoilt_on_last_rank(const std::function<void(TableRows&)>& spoil) const {
    const TableShard good = make_shard(item_schema(), my_ids(), 9);
    return {good.schema, good.rows, [=, this](Index first, Index count) {
              TableRows rows = good.read(first, count);
              if (is_last_rank()) {
                spoil(rows);
              }
              return rows;
            }};
  }

  TableShard table = make_shard(item_schema(), my_ids(), 9);
};

TEST_F(DistributedCheckpointFailure, ARowThatIsNotFinite) {
  const std::string id = fmt::format("id {}", 2 * all.size() - 1);
  EXPECT_THAT(saving(2, spoilt_on_last_rank([](TableRows& rows) { rows.weights[4] = NAN; })),
              throws_naming<Error>("/tables/item/weights", "not finite", id));
  EXPECT_THAT(saving(1, spoilt_on_last_rank([](TableRows& rows) { rows.state[1][1] = -INFINITY; })),
              throws_naming<Error>("/optimizer/tables/item/sum", "not finite", id));
}

TEST_F(DistributedCheckpointFailure, DenseStateOrASumThatIsNotFinite) {
  const auto save_sum = [&] {
    write_checkpoint(all, folder, {.step = 2, .sums = {{"loss", NAN}}}, {}, {});
  };
  EXPECT_THAT(save_sum, throws_naming<Error>("'loss'", "not finite"));
  dense[0].state["m"][3] = INFINITY;
  EXPECT_THAT(saving(2, table), throws_naming<Error>("head.weight/m", "not finite"));
}

TEST_F(DistributedCheckpointFailure, MismatchedLengths) {
  EXPECT_THAT(saving(2, spoilt_on_last_rank([](TableRows& rows) { rows.state[1].pop_back(); })),
              throws_naming<Error>("table 'item'", "/sum"));
  EXPECT_THAT(saving(2, spoilt_on_last_rank([](TableRows& rows) { rows.names.pop_back(); })),
              throws_naming<Error>("table 'item'", "names"));
  dense[0].values.pop_back();
  EXPECT_THAT(saving(2, table), throws_naming<Error>("head.weight", "3 values"));
}

TEST_F(DistributedCheckpointFailure, RanksThatDisagreeOnATable) {
  if (all.size() == 1) {
    GTEST_SKIP() << "needs two ranks";
  }
  EXPECT_THAT(saving(2, make_shard(item_schema(is_last_rank() ? 4 : 3), my_ids())),
              throws_naming<Error>("dim 4", "differ"));
}

TEST_F(DistributedCheckpointFailure, ANameThatHdf5WouldTakeForAPath) {
  table.schema.name = "a/b";
  EXPECT_THAT(saving(2, table), throws_naming("table 'a/b'"));
}

TEST_F(DistributedCheckpointFailure, AFolderThatCannotBeMade) {
  const fs::path file = scratch.write("file", "");
  EXPECT_THAT([&] { save_in(file / "checkpoints", 2, 0); }, throws_naming<Error>(file.string()));
}

// The writes fail while a file is made, filled or closed. The program must also end cleanly afterwards.
TEST_F(DistributedCheckpointFailure, ADiskThatFillsAtAnyPoint) {
  const auto size = static_cast<Index>(fs::file_size(folder / "step-1" / last_shard(1)));
  for (Index eighths = 0; eighths <= 8; ++eighths) {
    std::optional<FileSizeLimit> limit;
    if (is_last_rank()) {
      limit.emplace((size - 1) * eighths / 8);
    }
    const auto save_and_lift_limit = [&] {
      try {
        saving(2, table)();
      } catch (...) {
        limit.reset();
        throw;
      }
    };
    EXPECT_THAT(save_and_lift_limit, throws_naming<Error>(last_shard(2), "File too large"));
  }
  EXPECT_NO_THROW(CheckpointReader(save_in(scratch.path() / "elsewhere", 2, 0)).verify());
}

}  // namespace
}  // namespace shoal::testing
