#include "layers/table_dice.h"

#include <fmt/core.h>

namespace shoal::testing {
namespace {

using Kind = Reader::Kind;
using OnFull = TableSpec::OnFull;

TableSpec draw_table(Dice& dice, const std::string& name, const StreamShape& shape) {
  TableSpec spec = sgd_table(name, dice.pick({1, 3, 5, 8, 64, 128, 132, 300}));
  const std::vector<UpdateRule> rules = every_rule(dice.pick({0.0, 0.05}));
  spec.rule = rules[dice.below(count_of(rules))];
  spec.sharding = dice.pick({Sharding::modulo, Sharding::hashed, Sharding::replicated});
  spec.cache_rows = dice.one_in(3) ? shape.most_distinct + dice.pick({0, 3, 40}) : 0;
  spec.frozen = dice.one_in(12);
  if (spec.frozen) {
    return spec;
  }
  spec.admit_count = dice.pick({1, 1, 2, 3, 7});
  spec.clock = dice.pick({TableSpec::Clock::step, TableSpec::Clock::data, TableSpec::Clock::wall});
  if (dice.one_in(2)) {
    spec.evict_after = dice.below(spec.clock == TableSpec::Clock::step ? 5 : 5 * kSecondsPerStep);
    spec.evict_every = 1 + dice.below(4);
  }
  if (dice.one_in(2)) {
    spec.max_rows = shape.most_distinct + dice.pick({0, 1, 20});
    spec.on_full = dice.pick({OnFull::lru, OnFull::lfu});
  }
  return spec;
}

}  // namespace

TableSetup draw_setup(Dice& dice, const StreamShape& shape) {
  TableSetup setup;
  const Index tables = 1 + dice.below(5);
  for (Index table = 0; table < tables; ++table) {
    setup.tables.push_back(draw_table(dice, fmt::format("t{}", table), shape));
    const Index readers = table > 0 && dice.one_in(15) ? 0 : dice.pick({1, 1, 2, 3});
    for (Index reader = 0; reader < readers; ++reader) {
      const Kind kind = dice.pick({Kind::single, Kind::sum, Kind::mean, Kind::source});
      setup.readers.push_back({table, kind, (kind == Kind::sum || kind == Kind::mean) && dice.one_in(2)});
    }
  }
  setup.clip = dice.pick({0.0, 0.0, 8.0, 60.0});
  setup.ahead = !dice.one_in(4);
  setup.tuned = !dice.one_in(4);
  setup.ranks_per_node = dice.pick({0, 2, 3});
  return setup;
}

}  // namespace shoal::testing
