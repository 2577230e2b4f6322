#include "shoal/engine/job.h"

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr Index kMostSteps = Index{1} << 40;

Job::Data read_data(Options options, Index seed) {
  Job::Data data;
  options.choice("kind", {"events"}, "events");
  data.train = options.paths("train");
  data.test = options.paths("test");
  data.max_history = options.integer("max_history", 200, {1, Index{1} << 20});
  data.validation = options.flag("hold_out_validation", false);
  data.format.user_column = options.text("user_column", "");
  data.format.item_column = options.text("item_column", "");
  data.format.time_column = options.text("time_column", "");
  data.format.delimiter = options.text("delimiter", "");
  if (options.has("header")) {
    data.format.header = options.flag("header");
  }
  const bool shuffle_ties = options.choice("ties", {"shuffle", "file_order"}, "shuffle") == "shuffle";
  data.format.ties = shuffle_ties ? Ties::shuffle : Ties::file_order;
  data.format.seed = static_cast<std::uint64_t>(seed);
  return data;
}

void require_one(Options& options, std::string_view key) {
  require(options.integer(key, 1, {1}) == 1, "{}: only 1 is supported so far", options.where(key));
}

Job::Train read_train(Options options) {
  Job::Train train;
  train.batch_size = options.integer("batch_size", 128, {1, Index{1} << 30});
  train.epochs = options.integer("epochs", 1, {0, Index{1} << 24});
  if (options.has("steps")) {
    train.steps = options.integer("steps", {}, {0, kMostSteps});
  }
  train.shuffle = options.flag("shuffle", true);
  require_one(options, "micro_batches");
  train.bf16 = options.choice("precision", {"bf16", "fp32"}, "bf16") == "bf16";
  train.log_every = options.integer("log_every", 10, {1, kMostSteps});
  train.checkpoint_every = options.integer("checkpoint_every", 1000, {0, kMostSteps});
  return train;
}

Job::Eval read_eval(Options options) {
  Job::Eval eval;
  eval.every = options.integer("every", 0, {0, kMostSteps});
  eval.top_k = options.integers("top_k", std::vector<Index>{10, 50, 200}, {1, kDeepestRank});
  std::sort(eval.top_k.begin(), eval.top_k.end());
  eval.top_k.erase(std::unique(eval.top_k.begin(), eval.top_k.end()), eval.top_k.end());
  eval.exclude_seen = options.flag("exclude_seen", true);
  return eval;
}

bool is_under(std::string_view key, std::string_view table) {
  return key.starts_with(table) && (key.size() == table.size() || key[table.size()] == '.');
}

bool is_table_optimizer(std::string_view key) {
  const std::size_t after_name = key.find('.', std::string_view("tables.").size());
  return is_under(key, "tables") && after_name != std::string_view::npos &&
         is_under(key.substr(after_name + 1), "optimizer");
}

// Files and their format may change on a resume, since it compares the events themselves.
bool is_fixed(std::string_view key, Reuse reuse) {
  if (is_under(key, "layers") || (is_under(key, "tables") && !is_table_optimizer(key))) {
    return true;
  }
  // These order tied events, and so decide which ones were trained on.
  if (key == "seed" || key == "data.ties") {
    return true;
  }
  return reuse == Reuse::resume &&
         (key == "data.max_history" || key == "data.hold_out_validation" || key == "train.shuffle");
}

}  // namespace

Job::Job(Options job) : options(std::move(job)) {
  const Index seed_number = options.integer("seed", 1);
  seed = RandomKey(static_cast<std::uint64_t>(seed_number));
  data = read_data(options.table("data"), seed_number);
  train = read_train(options.table("train"));
  train.tuned = options.choice("kernels", {"tuned", "reference"}, "tuned") == "tuned";
  eval = read_eval(options.table("eval"));
  Options mesh = options.table("mesh");
  for (const char* axis : {"tensor", "expert", "pipeline"}) {
    require_one(mesh, axis);
  }
}

std::vector<std::string> compare_jobs(const Options& job, const Options& saved, Reuse reuse) {
  const auto shown = [](const std::string& value) {
    return value.empty() ? "not set" : value;
  };
  std::vector<std::string> changes;
  for (const Options::Difference& difference : job.differences(saved)) {
    // A key that was added since the checkpoint was written has the default that it then had in effect.
    if (difference.theirs.empty() && difference.mine_is_fallback) {
      continue;
    }
    const std::string change = fmt::format("{} is {}, but was {} in the checkpoint", difference.key,
                                           shown(difference.mine), shown(difference.theirs));
    require(!is_fixed(difference.key, reuse), "{}; {}", change,
            reuse == Reuse::resume ? "a resumed run keeps its model and its data"
                                   : "evaluation keeps the model and the order of its events");
    changes.push_back(change);
  }
  return changes;
}

}  // namespace shoal
