#include "layers/table_stream.h"

#include <array>
#include <limits>

#include "shoal/framework/segments.h"

namespace shoal::testing {
namespace {

constexpr Index kHotTokens = 2600;
constexpr std::int64_t kFirstTime = 1'700'000'000;

Id id_numbered(Index number) {
  constexpr std::array<Id, 5> kSpecial{0, -1, std::numeric_limits<Id>::min(), std::numeric_limits<Id>::max(),
                                       -2};
  if (number < count_of(kSpecial)) {
    return kSpecial[number];
  }
  return number % 3 == 0 ? number : static_cast<Id>(mix64(number));
}

// The ids that one table may be asked for in one step.
std::vector<Id> draw_choices(RandomKey key, const StreamShape& shape, Index step) {
  std::vector<Id> ids(shape.most_distinct);
  for (Index i = 0; i < shape.most_distinct; ++i) {
    const Index number = key.below(i, 1 + key.with("bound").below(i, shape.known_ids));
    ids[i] = id_numbered(number < 5 ? number : number + shape.drift * step);
  }
  return ids;
}

float draw_number(RandomKey key, Index index, bool exact) {
  return exact ? static_cast<float>(key.below(index, 17) - 8) / 8 : 2 * key.uniform(index) - 1;
}

Index draw_length(RandomKey key, const Reader& reader) {
  if (reader.kind == Reader::Kind::single) {
    return 1;
  }
  return key.below(0, 50) == 0 ? key.below(1, 80) : key.below(1, 4);
}

Ask draw_ask(RandomKey key, const Reader& reader, Index dim, std::span<const Id> choices, bool exact) {
  constexpr std::array<std::int32_t, 4> kOccurrences{1, 0, 0, kNone};
  Ask ask;
  const Index length = draw_length(key.with("length"), reader);
  for (Index p = 0; p < length; ++p) {
    ask.ids.push_back(choices[key.with("id").below(p, count_of(choices))]);
    if (reader.weighted) {
      ask.weights.push_back(draw_number(key.with("weight"), p, exact));
    }
    if (reader.kind == Reader::Kind::source) {
      ask.occurrences.push_back(kOccurrences[key.with("occurrences").below(p, count_of(kOccurrences))]);
    }
  }
  const RandomKey gradient = key.with("gradient");
  ask.gradient.resize(dim);
  for (Index c = 0; c < dim; ++c) {
    ask.gradient[c] = draw_number(gradient, c, exact);
  }
  return ask;
}

TableStep draw_step(RandomKey key, const TableSetup& setup, const StreamShape& shape, Index number,
                    bool training) {
  TableStep step{number, {}, training};
  step.announced = key.with("announced").below(0, 6) != 0;
  step.padding = key.with("padding").below(0, 3) * 3;
  // Evaluation lies in the future, which the clocks must not notice.
  const std::int64_t time = kFirstTime + kSecondsPerStep * (training ? number : number + 100);
  step.wall_time = time + key.with("wall").below(0, kSecondsPerStep);

  std::vector<std::vector<Id>> choices;
  choices.reserve(setup.tables.size());
  for (Index table = 0; table < count_of(setup.tables); ++table) {
    choices.push_back(draw_choices(key.with("choices").with(table), shape, number));
  }
  const Index usual =
      key.with("empty").below(0, 12) == 0 ? 0 : key.with("tokens").below(0, shape.most_tokens);
  const Index hot = training && number == shape.hot_step ? kHotTokens : 0;
  const Index homes = 1 + key.with("homes").below(0, 7);
  const Index first_home = key.with("homes").below(1, 4);
  // A whole step may be older than the one before.
  const std::int64_t lateness = key.with("late").below(0, 3 * kSecondsPerStep);
  for (Index t = 0; t < usual + hot; ++t) {
    const RandomKey token_key = key.with("token").with(t);
    Token token{static_cast<int>(first_home + token_key.below(0, homes))};
    token.time = time - lateness - token_key.below(1, 20 * kSecondsPerStep);
    for (Index r = 0; r < count_of(setup.readers); ++r) {
      const Reader& reader = setup.readers[r];
      const std::span<const Id> all = choices[reader.table];
      token.asks.push_back(draw_ask(token_key.with("ask").with(r), reader, setup.tables[reader.table].dim,
                                    t >= usual && t % 16 != 0 ? all.first(1) : all, shape.exact_sums));
    }
    step.tokens.push_back(std::move(token));
  }
  return step;
}

}  // namespace

std::vector<TableStep> random_steps(RandomKey key, const TableSetup& setup, const StreamShape& shape) {
  std::vector<TableStep> steps;
  for (Index number = 1; number <= shape.steps; ++number) {
    steps.push_back(draw_step(key.with("training").with(number), setup, shape, number, true));
    if (key.with("evaluates").below(number, 5) == 0) {
      steps.push_back(draw_step(key.with("evaluation").with(number), setup, shape, number, false));
    }
  }
  return steps;
}

}  // namespace shoal::testing
