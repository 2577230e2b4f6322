#include "shoal/bench/benchmarks.h"

#include <nlohmann/json.hpp>

#include <map>

#include "example_jobs.h"
#include "shoal/bench/checkpoints.h"
#include "shoal/bench/dcn.h"
#include "shoal/bench/embedding.h"
#include "shoal/bench/moe.h"
#include "shoal/bench/movielens.h"
#include "shoal/bench/quantized.h"
#include "shoal/bench/reading.h"
#include "shoal/bench/sequence.h"
#include "shoal/bench/serving.h"
#include "shoal/bench/time_spread.h"
#include "shoal/framework/options.h"

namespace shoal {
namespace {

std::map<std::string, std::function<BenchmarkResult(Context&)>> benchmarks(const std::string& data = {}) {
  const auto step_of = [](std::string_view job) {
    return [job](Context& context) {
      return time_movielens_step(context, job);
    };
  };
  const auto tables = [](EmbeddingCase which) {
    return [which](Context& context) {
      return time_embedding_step(context, which);
    };
  };
  const auto reading = [&data](ReadingCase which) {
    return [which, data](Context& context) {
      return time_reading(context, which, data);
    };
  };
  const auto position = [](Direction direction) {
    return [direction](Context& context) {
      return time_position(context, direction);
    };
  };
  const auto attention = [](Histories histories, Direction direction) {
    return [histories, direction](Context& context) {
      return time_attention(context, histories, direction);
    };
  };
  const auto stu = [](bool recomputes) {
    return [recomputes](Context& context) {
      return time_stu(context, recomputes);
    };
  };
  const auto moe = [](ExpertLoad load) {
    return [load](Context& context) {
      return time_moe(context, load);
    };
  };
  const auto quantized = [](Precision precision) {
    return [precision](Context& context) {
      return time_quantized(context, precision);
    };
  };
  const auto request = [](Served which) {
    return [which](Context& context) {
      return time_requests(context, which);
    };
  };
  return {
      {"attention-forward", attention(Histories::jagged, Direction::forward)},
      {"attention-backward", attention(Histories::jagged, Direction::backward)},
      {"attention-long-forward", attention(Histories::long_and_even, Direction::forward)},
      {"attention-long-backward", attention(Histories::long_and_even, Direction::backward)},
      {"position-forward", position(Direction::forward)},
      {"position-backward", position(Direction::backward)},
      {"stu", stu(false)},
      {"stu-recompute", stu(true)},
      {"moe", moe(ExpertLoad::even)},
      {"moe-skewed", moe(ExpertLoad::skewed)},
      {"checkpoint-write", time_checkpoint_write},
      {"checkpoint-read", time_checkpoint_read},
      {"checkpoint-pause", time_checkpoint_pause},
      {"dcn", time_dcn_step},
      {"embedding", tables(EmbeddingCase::plain)},
      {"embedding-adam", tables(EmbeddingCase::adam)},
      {"embedding-bags", tables(EmbeddingCase::bags)},
      {"embedding-cached", tables(EmbeddingCase::cached)},
      {"embedding-filters", tables(EmbeddingCase::filters)},
      {"embedding-hot", tables(EmbeddingCase::hot)},
      {"embedding-lru", tables(EmbeddingCase::lru)},
      {"embedding-stream", tables(EmbeddingCase::stream)},
      {"table-find", time_table_find},
      {"table-insert", time_table_insert},
      {"movielens", step_of(examples::movielens_hstu)},
      {"movielens-large", step_of(examples::movielens_hstu_large)},
      {"movielens-sasrec", step_of(examples::movielens_sasrec)},
      {"quantized-int8", quantized(Precision::int8)},
      {"quantized-int4", quantized(Precision::int4)},
      {"request-dcn", request(Served::dcn)},
      {"request-hstu", request(Served::hstu_ranking)},
      {"request-retrieval", request(Served::hstu_retrieval)},
      {"read-parquet", reading(ReadingCase::parquet)},
      {"read-tsv", reading(ReadingCase::tsv)},
  };
}

}  // namespace

std::string BenchmarkResult::to_json() const {
  const TimeSpread spread(milliseconds);
  nlohmann::ordered_json object{{"name", name},           {"device", device},      {"ms", spread.median},
                                {"min_ms", spread.least}, {"max_ms", spread.most}, {"peak_bytes", peak_bytes},
                                {"floor_ms", floor_ms}};
  for (const auto& [key, value] : details) {
    object[key] = value;
  }
  return object.dump();
}

std::string BenchmarkResult::to_text() const {
  const TimeSpread spread(milliseconds);
  return fmt::format("{:<18} {:8.3f} ms  ({:.3f} to {:.3f}; floor {:.3f}; peak {}) on {}{}", name,
                     spread.median, spread.least, spread.most, floor_ms, describe_bytes(peak_bytes), device,
                     remark);
}

std::vector<std::string> choose_benchmarks(const std::vector<std::string>& names) {
  std::vector<std::string> known;
  for (const auto& benchmark : benchmarks()) {
    known.push_back(benchmark.first);
  }
  for (const std::string& name : names) {
    require(benchmarks().contains(name), "there is no benchmark '{}'{}", name, suggest(name, known));
  }
  return names.empty() ? known : names;
}

BenchmarkResult run_benchmark(const std::string& name, Context& context, const std::string& data) {
  context.device().reset_peak_bytes();
  BenchmarkResult result = benchmarks(data).at(name)(context);
  result.name = name;
  result.device = context.device().name();
  return result;
}

}  // namespace shoal
