#include <gmock/gmock.h>
#include <hwy/targets.h>
#include <sys/mman.h>

#include "shoal/framework/host_memory.h"
#include "support/devices.h"
#include "support/numbers.h"
#include "support/packed_calls.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;
using Placement = TableBatch::Placement;

constexpr std::array kPrecisions{Precision::fp32, Precision::fp16, Precision::fp8,
                                 Precision::int8, Precision::int4, Precision::int2};

// Random tables and a call, with -1 and bad indices in it, and what a loop over the host's copies makes of
// them.
class Trial {
 public:
  explicit Trial(RandomKey key) : key_(key) {
    settings_.pooling = static_cast<Pooling>(draw(3));
    settings_.output =
        std::array{OutputType::fp32, OutputType::fp32, OutputType::fp16, OutputType::bf16}[draw(4)];
    settings_.row_alignment = std::array{1, 4, 16}[draw(3)];
    settings_.cache = {.rows = 1 + draw(64), .policy = static_cast<PackedCache::Policy>(draw(2))};
    const auto common_dim = static_cast<std::int32_t>(4 + 4 * draw(40));
    for (Index table = draw(4); table >= 0; --table) {
      RowCoding coding{common_dim, kPrecisions[draw(6)]};
      const int step = std::max(8 / bits_of(coding.precision), 1);
      coding.dim = settings_.pooling == Pooling::none
                       ? common_dim
                       : static_cast<std::int32_t>(step * (1 + draw(draw(2) == 0 ? 12 : 600)));
      settings_.feature_tables.insert(settings_.feature_tables.begin(), 1 + draw(2),
                                      count_of(settings_.tables));
      settings_.tables.push_back({coding, 1 + draw(50), static_cast<Placement>(draw(3))});
      rows_.push_back(
          pack_rows(coding, random_values(key.with(table), settings_.tables.back().rows * coding.dim)));
      remaps_.emplace_back(draw(2) * (1 + draw(80)));
      std::ranges::generate(remaps_.back(),
                            [&] { return draw(3) == 0 ? kNoRow : draw(settings_.tables.back().rows); });
    }
    draw_call();
  }

  void expect_right(Device& device, bool tuned) {
    settings_.tuned = tuned;
    TableBatch tables(device, settings_);
    for (Index table = 0; table < count_of(rows_); ++table) {
      tables.write_rows(table, 0, rows_[table]);
      if (!remaps_[table].empty()) {
        tables.prune(table, remaps_[table], table % 2 == 0 ? Remap::Kind::hash : Remap::Kind::array);
      }
    }
    const std::vector<double> want = expected(tables.output_pitch() / size_of(settings_.output));
    const double tolerance = settings_.output == OutputType::fp32 ? 1e-5 : 4e-3;
    // The second finds the cache filled.
    for (int repeat = 0; repeat < 2; ++repeat) {
      ASSERT_TRUE(is_close(look_up(device, tables, settings_, call_), want, tolerance));
      ASSERT_EQ(tables.warnings().count, bad_indices_);
    }
  }

 private:
  Index draw(Index bound) { return key_.below(draws_++, bound); }

  Index indexed_rows(Index table) const {
    return remaps_[table].empty() ? settings_.tables[table].rows : count_of(remaps_[table]);
  }

  void draw_call() {
    samples_ = draw(12);
    call_.is_wide = draw(2) == 0;
    call_.indices.assign(draw(3), 1000);
    call_.offsets = {count_of(call_.indices)};
    for (const Index table : settings_.feature_tables) {
      for (Index sample = 0; sample < samples_; ++sample) {
        for (Index left = draw(draw(4) == 0 ? 70 : 4); left > 0; --left) {
          call_.indices.push_back(draw(indexed_rows(table) + 3) - 2);
          bad_indices_ += call_.indices.back() == -2 || call_.indices.back() == indexed_rows(table) ? 1 : 0;
        }
        call_.offsets.push_back(count_of(call_.indices));
      }
    }
    call_.weights = random_values(key_.with("weights"), draw(2) * count_of(call_.indices));
    for (std::size_t position = 0; position < call_.weights.size(); ++position) {
      call_.weights[position] = call_.indices[position] == kNoRow ? NAN : call_.weights[position];
    }
  }

  void add_position(Index table, Index position, double factor, double* sums) const {
    Index row = call_.indices[position];
    row = row < kNoRow || row >= indexed_rows(table) ? 0 : row;
    row = row == kNoRow || remaps_[table].empty() ? row : remaps_[table][row];
    const RowCoding& coding = settings_.tables[table].coding;
    factor *= call_.weights.empty() || settings_.pooling == Pooling::none ? 1 : call_.weights[position];
    for (Index column = 0; column < coding.dim && row != kNoRow; ++column) {
      sums[column] += factor * coding.decode(&rows_[table][row * coding.bytes()], column);
    }
  }

  std::vector<double> expected(Index width) const {
    const bool pools = settings_.pooling != Pooling::none;
    std::vector<double> out(width * (pools ? samples_ : count_of(call_.indices)));
    Index bag = 0;
    Index column = 0;
    for (const Index table : settings_.feature_tables) {
      for (Index sample = 0; sample < samples_; ++sample, ++bag) {
        const Extent positions{call_.offsets[bag], call_.offsets[bag + 1]};
        for (Index position = positions.begin; position < positions.end; ++position) {
          add_position(table, position,
                       settings_.pooling == Pooling::mean ? 1.0 / static_cast<double>(positions.size()) : 1,
                       &out[pools ? sample * width + column : position * width]);
        }
      }
      column += settings_.tables[table].coding.dim;
    }
    return out;
  }

  RandomKey key_;
  Index draws_ = 0;
  TableBatch::Settings settings_;
  std::vector<std::vector<std::byte>> rows_;
  std::vector<std::vector<Index>> remaps_;
  HostCall call_;
  Index samples_ = 0;
  Index bad_indices_ = 0;
};

using PackedTables = DeviceTest;

TEST_P(PackedTables, EveryKernelGivesThePlainSums) {
  for (const std::int64_t target :
       device().is_cuda() ? std::vector<std::int64_t>{0} : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (Index seed = 0; seed < 150; ++seed) {
      SCOPED_TRACE(fmt::format("seed {}, {}", seed, hwy::TargetName(target)));
      Trial(RandomKey(seed)).expect_right(device(), seed % 8 != 0);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_P(PackedTables, AnyIdFindsItsRowOrZeros) {
  constexpr Id kLeast = std::numeric_limits<Id>::min();
  const std::vector<Id> asked{-1, 0, 2, 3, kLeast, (Id{1} << 32) + 2, 1'000'000};
  for (const std::vector<Id>& ids :
       std::vector<std::vector<Id>>{{}, {2, 0, 5}, {2, 1'000'000, -1}, {kLeast, -1, 2}}) {
    const TableBatch::Settings settings{
        .tables = {{{1}, 3}}, .pooling = Pooling::none, .output = OutputType::fp32};
    TableBatch tables(device(), settings);
    tables.write_rows(0, 0, pack_rows({1}, {1, 2, 3}));
    tables.table(0).set_remap(Remap::of_ids(device(), ids));
    std::vector<float> want;
    for (const Id id : asked) {
      const Index row = std::ranges::find(ids, id) - ids.begin();
      want.push_back(row < count_of(ids) ? static_cast<float>(row + 1) : 0);
    }
    EXPECT_EQ(look_up(device(), tables, settings, {asked, {0, count_of(asked)}}), want);
    EXPECT_EQ(tables.warnings().count, 0);
  }
  EXPECT_THAT(refusal([] { Remap::of_ids(device(), std::vector<Id>{-7, 1, -7}); }), HasSubstr("id -7"));
}

TEST_P(PackedTables, AFatalCallNamesItsFaultAndLeavesTheTablesUsable) {
  const TableBatch::Settings settings{
      .tables = {{{1}, 2}}, .output = OutputType::fp32, .bounds = BoundsMode::fatal};
  TableBatch tables(device(), settings);
  tables.write_rows(0, 0, pack_rows({1}, {3, 4}));
  const auto refusal_of = [&](const HostCall& call) {
    return refusal([&] { look_up(device(), tables, settings, call); });
  };
  EXPECT_THAT(refusal_of({{0, 2, 5}, {0, 3}}), HasSubstr("position 1"));
  EXPECT_THAT(refusal_of({{0, 1, 1}, {0, 2, 1, 3}}), HasSubstr("bag 1"));
  EXPECT_THAT(refusal_of({{0, 1}, {0, 2}, {1}}), HasSubstr("1 weights for 2 indices"));
  EXPECT_EQ(look_up(device(), tables, settings, {{0, 1}, {0, 2}}), std::vector<float>{7});
}

// Only the pages that it touches take memory.
TEST(PackedRows, LieBeyondFourGibibytes) {
  constexpr Index kFar = Index{5} << 30;
  Device& device = device_named("cpu");
  HostReservation memory(2 * kFar + kHugePage, nullptr);
  ASSERT_EQ(mprotect(memory.data(), 2 * kFar + kHugePage, PROT_READ | PROT_WRITE), 0);
  const std::array<std::int32_t, 2> indices{0, 1 << 30};
  const std::vector<std::byte> row = pack_rows({1, Precision::int8}, {2.5F});
  std::ranges::copy(row, memory.data() + kFar);
  for (const bool tuned : {false, true}) {
    std::byte* out = memory.data() + (tuned ? 128 : 256);
    const BagLookup lookup{
        .table = {memory.data(), indices.back() + 1, count_of(row), 0, {1, Precision::int8}},
        .indices = IndexList::of(indices.data()),
        .bags = 2,
        .out = out,
        .pitch = 2 * kFar};
    look_up_bags(device, {&lookup, 1}, tuned);
    EXPECT_EQ(RowCoding::read<float>(out + 2 * kFar, 0), 2.5F);
  }
}

// One set, whose rows hold their own numbers.
class CachedTable {
 public:
  CachedTable(Device& device, PackedCache::Policy policy)
      : device_(device),
        settings_{.tables = {{{1}, 100, Placement::cached}},
                  .pooling = Pooling::none,
                  .output = OutputType::fp32,
                  .cache = {32, policy}},
        tables_(device, settings_) {
    const std::vector<Index> all = range(0, 100);
    tables_.write_rows(0, 0, pack_rows({1}, {all.begin(), all.end()}));
  }

  static std::vector<Index> range(Index begin, Index end, int repeats = 1) {
    std::vector<Index> rows;
    for (Index row = begin; row < end; ++row) {
      rows.insert(rows.end(), repeats, row);
    }
    return rows;
  }

  std::vector<float> read(const std::vector<Index>& rows) {
    return look_up(device_, tables_, settings_, {rows, {0, count_of(rows)}});
  }

  // Its misses, and those of them that stay uncached.
  std::pair<Index, Index> misses_of(const std::vector<Index>& rows) {
    const PackedCache::Counts before = tables_.cache_counts();
    EXPECT_EQ(read(rows), std::vector<float>(rows.begin(), rows.end()));
    const PackedCache::Counts after = tables_.cache_counts();
    return {after.misses - before.misses, after.uncached - before.uncached};
  }

  TableBatch& tables() { return tables_; }

 private:
  Device& device_;
  TableBatch::Settings settings_;
  TableBatch tables_;
};

using Misses = std::pair<Index, Index>;

TEST_P(PackedTables, LruReplacesTheOldestButNoneOfItsOwnCall) {
  CachedTable table(device(), PackedCache::Policy::lru);
  EXPECT_EQ(table.misses_of(CachedTable::range(0, 40, 2)), Misses(40, 8));
  EXPECT_EQ(table.misses_of(CachedTable::range(0, 20)), Misses(0, 0));
  EXPECT_EQ(table.misses_of(CachedTable::range(50, 62)), Misses(12, 0));
  EXPECT_EQ(table.misses_of(CachedTable::range(0, 20)), Misses(0, 0));
  EXPECT_EQ(table.misses_of(CachedTable::range(0, 33)), Misses(13, 1));
  const PackedCache::Counts counts = table.tables().cache_counts();
  EXPECT_THAT((std::array{counts.calls, counts.indices, counts.distinct}),
              ::testing::ElementsAre(5, 165, 125));
}

TEST_P(PackedTables, LfuKeepsWhatIsStrictlyMoreFrequent) {
  CachedTable table(device(), PackedCache::Policy::lfu);
  EXPECT_EQ(table.misses_of(CachedTable::range(0, 32, 2)), Misses(32, 0));
  EXPECT_EQ(table.misses_of({70, 71, 71, 72, 72, 72}), Misses(3, 1));
  EXPECT_EQ(table.misses_of({71, 72}), Misses(0, 0));
  EXPECT_EQ(table.misses_of({70}), Misses(1, 0));
}

TEST_P(PackedTables, ALookupReadsTheCacheButNeverAStaleLine) {
  CachedTable table(device(), PackedCache::Policy::lru);
  table.misses_of({5, 6});
  table.tables().table(0).write(5, pack_rows({1}, {-1}));  // Behind the cache's back.
  table.tables().write_rows(0, 6, pack_rows({1}, {-2}));
  EXPECT_EQ(table.read({5, 6}), (std::vector<float>{5, -2}));

  const std::array rows{CachedTable::range(10, 42), CachedTable::range(60, 92)};
  const DeviceCall first(device(), {rows[0], {0, 32}});
  const DeviceCall second(device(), {rows[1], {0, 32}});
  table.tables().prefetch(first.call());
  table.tables().prefetch(second.call());
  EXPECT_EQ(table.misses_of(rows[0]), Misses(0, 0));
  EXPECT_EQ(table.misses_of(rows[1]), Misses(0, 0));
  EXPECT_EQ(table.misses_of(rows[0]), Misses(32, 0));
}

SHOAL_ON_EACH_DEVICE(PackedTables);

}  // namespace
}  // namespace shoal::testing
