#include "shoal/engine/job.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/column_options.h"
#include "shoal/io/events/event_log.h"
#include "shoal/io/timestamp.h"

namespace shoal {
namespace {

constexpr Index kMostSteps = Index{1} << 40;

void read_streaming(Options& options, Job::Data& data) {
  data.validation_files = options.paths("validation");
  data.validation_fraction = options.number("validation_fraction", 0, {0, 1});
  require(data.validation_files.empty() || data.validation_fraction == 0,
          "{}: set this or data.validation, not both", options.where("validation_fraction"));
  data.threads = static_cast<int>(options.integer("threads", 0, {0, 1024}));
}

std::optional<std::int64_t> read_cut_off(Options& options, std::string_view key) {
  if (!options.has(key)) {
    return {};
  }
  const std::string text = options.spelling(key);
  Timestamp time;
  try {
    time = parse_lone_time(text);
  } catch (const InputError& error) {
    refuse("{}: {}", options.where(key), error.what());
  }
  require(time.nanoseconds == 0, "{}: {} is not a whole second", options.where(key), text);
  return time.seconds;
}

SampleRule read_sample_rule(Options& options, bool has_test_log) {
  constexpr Index kMostEvents = Index{1} << 20;
  SampleRule rule;
  rule.max_history = options.integer("max_history", 200, {1, kMostEvents});
  rule.candidates = options.integer("candidates", 0, {0, Index{1} << 16});
  rule.stride = options.integer("stride", rule.candidates, {0, kMostEvents});
  rule.validation_from = read_cut_off(options, "validation_from");
  rule.test_from = read_cut_off(options, "test_from");
  rule.holds_out_validation = options.flag("hold_out_validation", false);
  rule.holds_out_test = !has_test_log;
  if (rule.validation_from) {
    const std::string where = options.where("validation_from");
    require(!rule.holds_out_validation, "{}: set this or data.hold_out_validation, not both", where);
    require(rule.test_from || has_test_log, "{}: the test must come later; set data.test_from or data.test",
            where);
    require(!rule.test_from || *rule.validation_from < *rule.test_from,
            "{}: it must be before data.test_from", where);
  }
  return rule;
}

Job::Data read_data(Options options, Index seed) {
  Job::Data data;
  const bool has_rows = options.choice("kind", {"events", "rows"}, "events") == "rows";
  data.train = options.paths("train");
  data.test = options.paths("test");
  const std::vector<std::string> cache = options.paths("cache");
  require(cache.size() <= 1, "{}: expected one folder", options.where("cache"));
  data.abandons_unfinished = options.flag_if_set("abandon_unfinished").value_or(false);
  data.cache = cache.empty() ? "" : cache.front();
  if (has_rows) {
    data.rows = read_row_format(options);
    read_streaming(options, data);
    return data;
  }
  data.samples = read_sample_rule(options, !data.test.empty());
  data.memory_bytes =
      options.integer("memory_bytes", EventMemory::kUsualBytes, {Index{1} << 16, Index{1} << 44});
  data.format.features = read_event_features(options, data.samples.schema());
  data.format.user_column = options.text("user_column", "");
  data.format.item_column = options.text("item_column", "");
  data.format.time_column = options.text("time_column", "");
  data.format.delimiter = options.text("delimiter", "");
  data.format.header = options.flag_if_set("header");
  data.format.multiline = options.flag_if_set("multiline");
  const bool shuffle_ties = options.choice("ties", {"shuffle", "file_order"}, "shuffle") == "shuffle";
  data.format.ties = shuffle_ties ? Ties::shuffle : Ties::file_order;
  data.format.seed = static_cast<std::uint64_t>(seed);
  return data;
}

Job::Train read_train(Options options, const Job::Data& data) {
  Job::Train train;
  train.batch_size = options.integer("batch_size", 128, {1, Index{1} << 30});
  train.epochs = options.integer("epochs", 1, {0, Index{1} << 24});
  if (options.has("steps")) {
    train.steps = options.integer("steps", {}, {0, kMostSteps});
  }
  train.shuffle = options.flag("shuffle", true);
  if (data.rows) {
    train.shuffle_window = options.integer("shuffle_window", Index{1} << 18, {1, Index{1} << 30});
  }
  train.micro_batches = options.integer("micro_batches", 1, {1, train.batch_size});
  train.bf16 = options.choice("precision", {"bf16", "fp32"}, "bf16") == "bf16";
  train.log_every = options.integer("log_every", 10, {1, kMostSteps});
  train.checkpoint_every = options.integer("checkpoint_every", 1000, {0, kMostSteps});
  train.timeout = options.number("timeout", 1800, {0, 1e9});
  require(train.timeout == 0 || train.timeout >= 1, "{}: expected a second or more, or 0 for none",
          options.where("timeout"));
  return train;
}

Job::Checkpoints read_checkpoints(Options options) {
  // Loading keeps the manifests of a whole chain open.
  constexpr Index kMostIncrements = 255;
  Job::Checkpoints checkpoints;
  checkpoints.keep = options.has("keep") ? options.integer("keep", {}, {1, kMostSteps}) : 0;
  checkpoints.increments = options.integer("increments", 0, {0, kMostIncrements});
  if (options.has("memory_bytes")) {
    checkpoints.memory_bytes = options.integer("memory_bytes", {}, {0});
  }
  return checkpoints;
}

Job::WarmStart read_warm_start(Options options) {
  const std::vector<std::string> from = options.paths("from");
  require(from.size() == 1, "{}: expected one checkpoint or run folder", options.where("from"));
  const auto names = [&](std::string_view key) {
    return options.has(key) ? options.texts(key) : std::vector<std::string>();
  };
  return {from.front(), options.has("tables") || options.has("layers"), names("tables"), names("layers")};
}

int read_group_field(Options& options, const Job::Data& data) {
  const RowFormat& format = data.rows ? *data.rows : data.format.features;
  const std::string name = options.text("group_by");
  const auto column = std::ranges::find(format.columns, name, &ColumnSpec::name);
  require(column != format.columns.end() && column->type == ColumnSpec::Type::id,
          R"({}: '{}' is not a column with type = "id" in [data.columns])", options.where("group_by"), name);
  // The columns are the last fields.
  return static_cast<int>(count_of(data.schema().fields) - (format.columns.end() - column));
}

Job::Eval read_eval(Options options, const Job::Data& data, const Job::Train& train) {
  Job::Eval eval;
  // Without a default, which a checkpoint would keep when train.batch_size changes.
  eval.batch_size = options.has("batch_size") ? options.integer("batch_size", {}, {1, Index{1} << 30})
                                              : ceil_div(train.batch_size, train.micro_batches);
  eval.every = options.integer("every", 0, {0, kMostSteps});
  if (!data.rows) {
    eval.users = options.integer("users", 0, {0});
  }
  if (!data.is_ranking() || (data.rows && options.has("top_k"))) {
    eval.top_k = options.integers("top_k", std::vector<Index>{10, 50, 200}, {1, kDeepestRank});
  }
  std::sort(eval.top_k.begin(), eval.top_k.end());
  eval.top_k.erase(std::unique(eval.top_k.begin(), eval.top_k.end()), eval.top_k.end());
  if (!data.is_ranking()) {
    eval.exclude_seen = options.flag("exclude_seen", true);
  } else if (options.has("group_by")) {
    eval.group_field = read_group_field(options, data);
  }
  return eval;
}

Job::Stopping read_stopping(Options options) {
  return {options.text("metric"), options.integer("patience", 3, {1, kMostSteps}),
          options.number("min_change", 0, {0})};
}

}  // namespace

Job::Job(Options job) : options(std::move(job)) {
  const Index seed_number = options.integer("seed", 1);
  seed = RandomKey(static_cast<std::uint64_t>(seed_number));
  data = read_data(options.table("data"), seed_number);
  train = read_train(options.table("train"), data);
  train.tuned = options.choice("kernels", {"tuned", "reference"}, "tuned") == "tuned";
  if (options.has("checkpoints")) {
    checkpoints = read_checkpoints(options.table("checkpoints"));
  }
  eval = read_eval(options.table("eval"), data, train);
  if (options.has("early_stopping")) {
    early_stopping = read_stopping(options.table("early_stopping"));
  }
  if (options.has("warm_start")) {
    warm_start = read_warm_start(options.table("warm_start"));
  }
  mesh = MeshKeys(options.table("mesh"));
  if (options.has("cluster")) {
    cluster = Cluster(options.table("cluster"));
  }
}

BatchSchema Job::Data::schema() const {
  if (rows) {
    return rows->schema();
  }
  BatchSchema events = samples.schema();
  std::ranges::copy(format.features.schema().fields, std::back_inserter(events.fields));
  return events;
}

}  // namespace shoal
