#include "shoal/engine/predictor.h"

#include <gmock/gmock.h>

#include <fstream>
#include <future>
#include <numeric>

#include "shoal/bench/serving.h"
#include "shoal/engine/serving/exporter.h"
#include "shoal/engine/serving/prediction.h"
#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Example = ServedExample;

class Predictors : public DeviceTest {
 protected:
  static const Example& example(Served which) {
    return kept<Example>(fmt::format("example {}", static_cast<int>(which)), [&] {
      return std::make_unique<Example>(device_named("cpu"), which,
                                       std::vector<std::string>{"train.precision=fp32", "train.steps=2"});
    });
  }

  static Predictor predictor_of(Served which) {
    return {example(which).model(), {.use_gpu = device().is_cuda(), .most_requests = 3}};
  }

  // The cells of the first rows that `shoal predict` writes, from a column on.
  static std::vector<std::string> predicted(Served which, Index rows, Index first_column,
                                            const std::optional<std::string>& time = {}) {
    const PredictRequest request{.model = example(which).model(),
                                 .data = {example(which).data()},
                                 .time = time,
                                 .out = example(which).path("scores.csv")};
    predict(*make_solo_communicator(), device_named("cpu"), request);
    std::ifstream file(request.out);
    std::vector<std::string> cells;
    std::string line;
    std::getline(file, line);
    for (Index row = 0; row < rows && std::getline(file, line); ++row) {
      std::istringstream stream(line);
      Index column = 0;
      for (std::string cell; std::getline(stream, cell, ','); ++column) {
        cells.insert(cells.end(), column >= first_column ? 1 : 0, cell);
      }
    }
    return cells;
  }

  static std::vector<float> numbers(const std::vector<std::string>& cells) {
    std::vector<float> values;
    std::ranges::transform(cells, std::back_inserter(values),
                           [](const std::string& cell) { return std::stof(cell); });
    return values;
  }
};

template <class Work>
std::string complaint(const Work& work) {
  try {
    work();
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "nothing was refused";
}

TEST_P(Predictors, ScoreRowsAsPredictDoesFromManyThreads) {
  const Predictor predictor = predictor_of(Served::dcn);
  const std::vector<float> want = numbers(predicted(Served::dcn, 600, 0));
  std::vector<std::future<void>> threads;
  threads.reserve(6);
  for (Index thread = 0; thread < 6; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      for (Index request = 0; request < 20; ++request) {
        const Extent rows{thread * 70, thread * 70 + 1 + RandomKey(thread).below(request, 200)};
        EXPECT_TRUE(is_close(predictor.score(Example::rows(rows)),
                             std::vector(want.begin() + rows.begin, want.begin() + rows.end), 1e-5));
      }
    }));
  }
  std::ranges::for_each(threads, &std::future<void>::get);
  EXPECT_EQ(predictor.inputs().size(), 39);
  EXPECT_THAT(predictor.outputs(), ElementsAre("score"));
}

TEST_P(Predictors, RefuseABadRequestAndGoOn) {
  const Predictor predictor = predictor_of(Served::dcn);
  const Predictor::Columns good = Example::rows({0, 3});
  const std::vector<float> want = predictor.score(good);
  const auto complaint_with = [&](const std::string& column, const std::vector<std::string>& cells) {
    Predictor::Columns rows = good;
    rows[column] = cells;
    return complaint([&] { predictor.score(rows); });
  };
  EXPECT_THAT(complaint_with("3", {"1", "many", "2"}),
              HasSubstr(R"(row 2, column "3": "many" is not a number)"));
  EXPECT_THAT(complaint_with("20", {"a", "b"}), HasSubstr("cells, but another has"));
  EXPECT_THAT(complaint([&] { predictor.score({{"2", {"1"}}}); }), HasSubstr("lack the column"));
  EXPECT_THAT(complaint([&] { predictor.retrieve(Example::history(0, 3), 5); }),
              HasSubstr("does not retrieve"));
  EXPECT_THAT(complaint([&] { Predictor(example(Served::dcn).data()); }), HasSubstr("no model"));
  EXPECT_EQ(predictor.score(good), want);

  Predictor::Columns one_cell = good;
  Predictor::Columns each_cell = good;
  one_cell["20"] = {"x"};
  each_cell["20"] = {"x", "x", "x"};
  EXPECT_EQ(predictor.score(one_cell), predictor.score(each_cell));
}

TEST_P(Predictors, RankManyCandidatesAsEachAlone) {
  constexpr Index kKnown = 60;
  const Predictor predictor = predictor_of(Served::hstu_ranking);
  Predictor::History history = Example::history(0, kKnown);
  history.time = 1'000'000'000 + 1000 * kKnown;
  const Index count = Example::kEvents - kKnown;
  const std::vector<float> all = predictor.score(history, Example::candidates({kKnown, Example::kEvents}, 0));
  EXPECT_THAT(predictor.outputs(), ElementsAre("liked", "loved", "score"));
  EXPECT_THAT(predictor.inputs(), ElementsAre("3"));
  EXPECT_TRUE(
      is_close(all, numbers(predicted(Served::hstu_ranking, count, 2, std::to_string(*history.time))), 1e-5));
  for (const Index one : {Index{0}, Index{77}, count - 1}) {
    EXPECT_TRUE(is_close(predictor.score(history, Example::candidates({kKnown + one, kKnown + one + 1}, 0)),
                         std::vector(&all[3 * one], &all[3 * one] + 3), 1e-5));
  }
  EXPECT_EQ(predictor.score({.user = "new", .time = 5}, {{"item", {"unknown"}}}).size(), 3);
  history.time = 5;
  EXPECT_THAT(complaint([&] { predictor.score(history, {{"item", {"1"}}}); }),
              HasSubstr("before that of the latest"));
}

TEST_P(Predictors, RetrieveAsPredictDoes) {
  const Predictor predictor = predictor_of(Served::hstu_retrieval);
  Predictor::History history = Example::history(0, Example::kEvents);
  const std::vector<std::string> want = predicted(Served::hstu_retrieval, 10, 2);
  const std::vector<Predictor::Item> items = predictor.retrieve(history, 10);
  ASSERT_EQ(2 * items.size(), want.size());
  for (std::size_t rank = 0; rank < items.size(); ++rank) {
    EXPECT_EQ(items[rank].id, want[2 * rank]);
    EXPECT_NEAR(items[rank].score, std::stof(want[2 * rank + 1]), 1e-5);
  }
  std::ranges::reverse(history.events["time"]);
  EXPECT_THAT(complaint([&] { predictor.retrieve(history, 10); }), HasSubstr("list the oldest first"));
}

TEST_P(Predictors, EncodeAHistoryAsItsUnitQuery) {
  const Example& made = example(Served::hstu_retrieval);
  export_model({.step_folder = find_checkpoint(made.path("run")),
                .model = made.path("query.h5"),
                .graph = {{"query"}}});
  const Predictor predictor(made.path("query.h5"), {.use_gpu = device().is_cuda()});
  EXPECT_EQ(predictor.task(), Predictor::Task::encode);
  const std::vector<float> query = predictor.encode(Example::history(1, 30));
  ASSERT_EQ(query.size(), predictor.outputs().size());
  EXPECT_NEAR(std::inner_product(query.begin(), query.end(), query.begin(), 0.0), 1, 1e-5);
  EXPECT_NE(query, predictor.encode(Example::history(1, 29)));
}

SHOAL_ON_EACH_DEVICE(Predictors);

}  // namespace
}  // namespace shoal::testing
