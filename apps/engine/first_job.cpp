#include "shoal/engine/first_job.h"

#include <algorithm>
#include <set>

#include "shoal/engine/first_columns.h"
#include "shoal/engine/list_toml.h"
#include "shoal/framework/error.h"
#include "shoal/framework/options.h"
#include "shoal/framework/options_tree.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/guess/file_roles.h"
#include "shoal/io/guess/unlike_files.h"
#include "shoal/io/text.h"
#include "shoal/io/value_kinds.h"

namespace shoal {
namespace {

using options_tree::string_toml;

std::string files_key(std::string_view key, const std::vector<std::string>& patterns) {
  if (patterns.empty()) {
    return {};
  }
  for (const std::string& pattern : patterns) {
    require(is_utf8(pattern), "{}: a job file can hold only names in UTF-8", excerpt(pattern));
  }
  const std::vector<std::string> paths =
      Options::from_text("DATA = " + list_toml(patterns), "init").paths("DATA");
  return fmt::format("{} = {}\n", key, paths.size() == 1 ? string_toml(paths.front()) : list_toml(paths));
}

std::string source_keys(const FileRoles& files, const std::string& delimiter) {
  return files_key("train", files.train) + files_key("validation", files.validation) +
         files_key("test", files.test) +
         (delimiter.empty() ? "" : fmt::format("delimiter = {}\n", string_toml(delimiter)));
}

std::string layer(std::string_view name, std::string_view type, const std::vector<std::string>& inputs,
                  std::string_view keys = {}) {
  return fmt::format("\n[[layers]]\nname = \"{}\"\ntype = \"{}\"\ninputs = {}\n{}", name, type,
                     list_toml(inputs), keys);
}

// DCNv2, as in the example criteo_dcn.toml.
std::string ranking_model(const FirstColumns& columns) {
  std::string model;
  std::vector<std::string> features = columns.numbers;
  if (!columns.ids.empty()) {
    model += "\n[tables.ids]\ndim = 16\ninit_scale = 0.001\noptimizer = { learning_rate = 0.06 }\n";
  }
  for (const std::string& list : columns.lists) {
    model += fmt::format(
        "\n[tables.{}]\ndim = 16\ninit_scale = 0.001\noptimizer = {{ learning_rate = 0.06 }}\n", list);
  }
  if (!columns.ids.empty()) {
    model += layer("embedded", "embedding", columns.ids, "table = \"ids\"\n");
    features.emplace_back("embedded");
  }
  for (const std::string& list : columns.lists) {
    features.push_back("mean_" + list);
    model += layer(features.back(), "embedding", {list},
                   fmt::format("table = \"{}\"\npooling = \"mean\"\n", list));
  }
  model += layer("crossed", "cross", features, "layers = 2\nrank = 64\n");
  model += layer("deep", "mlp", {"crossed"}, "dims = [256, 128]\nactivation = \"silu\"\n");
  model += layer("output", "linear", {"deep"}, "dim = 1\n");
  std::vector<std::string> judged{"output", "label"};
  if (columns.has_weight) {
    judged.emplace_back("weight");
  }
  return model + layer("loss", columns.is_regression ? "squared_error" : "binary_cross_entropy", judged);
}

std::string ranking_job(const DataSample& sample, const DataGuess& guess, const FileRoles& files,
                        const std::string& delimiter) {
  const FirstColumns columns = first_columns(sample, guess);
  const Index rows = sample.rows_at_least;
  const bool can_validate = rows >= 200 || !files.validation.empty();
  const bool is_large = rows >= 1'000'000;

  std::string job =
      fmt::format("# Predicts {} with DCNv2.{}\n", shown_name(sample, *guess.target),
                  files.test.empty() ? " Add --set data.test=FILE for metrics on other rows." : "");
  job += "\nseed = 1\n\n[data]\nkind = \"rows\"\n" + source_keys(files, delimiter);
  if (!sample.is_parquet) {
    job += fmt::format("header = {}\n", sample.has_header);
  }
  if (can_validate && files.validation.empty()) {
    job += fmt::format("validation_fraction = {}\n", is_large ? 0.02 : 0.1);
  }
  if (guess.has_bad_labels) {
    job += "bad_rows = \"skip\"  # Some rows have no usable label.\n";
  }
  job += "\n[data.columns]\n" + columns.toml + ranking_model(columns);

  const Index batch_size = rows < 5'000 ? 32 : (is_large ? 1024 : 128);
  job += "\n[optimizer]\ntype = \"adagrad\"\nlearning_rate = 0.002\nepsilon = 1e-5\n";
  job += fmt::format("\n[train]\nbatch_size = {}\nepochs = 20\nlog_every = 20\ncheckpoint_every = 50000\n",
                     batch_size);
  if (can_validate) {
    job += fmt::format("\n[early_stopping]\nmetric = \"{}\"\npatience = {}\n",
                       columns.is_regression ? "rmse" : "log_loss", is_large ? 1 : 2);
  }
  return job;
}

// Then the files' order is all that is known of a day's events.
bool has_whole_days(const SampledColumn& times) {
  return std::ranges::all_of(times.values, [](const std::string& value) {
    constexpr Index kDay = 86'400;
    const std::optional<ParsedTime> parsed = as_time(value);
    return parsed && parsed->time.seconds % kDay == 0;
  });
}

// Two events of each user are held out, and training needs two more.
bool has_long_histories(const DataSample& sample, const SampledColumn& users) {
  const std::set<std::string_view> distinct(users.values.begin(), users.values.end());
  return !sample.is_whole || sample.rows() > 3 * count_of(distinct);
}

std::string event_job(const DataSample& sample, const EventPlaces& places, const std::string& sources) {
  std::string job = "# Predicts each user's next item with HSTU, and tests on each user's last event.\n";
  job += "\nseed = 1\n\n[data]\nkind = \"events\"\n" + sources;
  if (const EventLogFormat format = event_format(sample, places, {}); format.header) {
    job += sample.is_parquet ? "" : "header = true\n";
    job +=
        fmt::format("user_column = {}\nitem_column = {}\ntime_column = {}\n", string_toml(format.user_column),
                    string_toml(format.item_column), string_toml(format.time_column));
  }
  if (has_whole_days(sample.columns[places.time])) {
    job += "ties = \"file_order\"  # The times are whole days.\n";
  }
  const bool can_validate = has_long_histories(sample, sample.columns[places.user]);
  job += fmt::format("max_history = 50\nhold_out_validation = {}\n\n[tables.item]\ndim = 64\n", can_validate);
  job += layer("items", "embedding", {"item"}, "table = \"item\"\n");
  job += layer("positioned", "learned_position", {"items"}, "dropout = 0.2\n");
  job += layer("encoder", "hstu", {"positioned"}, "blocks = 2\ndropout = 0.2\n");
  job += layer("query", "unit_norm", {"encoder"});
  job += layer("loss", "sampled_softmax", {"query", "next_item"}, "table = \"item\"\n");
  job += "\n[optimizer]\ntype = \"adam\"\nlearning_rate = 0.003\nbetas = [0.9, 0.98]\n";
  job += fmt::format("\n[train]\nbatch_size = 128\nepochs = {}\n", can_validate ? 100 : 20);
  return can_validate ? job + "\n[early_stopping]\nmetric = \"mrr\"\npatience = 5\n" : job;
}

std::vector<std::string> all_patterns(const FileRoles& files) {
  std::vector<std::string> patterns = files.train;
  std::ranges::copy(files.validation, std::back_inserter(patterns));
  std::ranges::copy(files.test, std::back_inserter(patterns));
  return patterns;
}

}  // namespace

FirstJob make_first_job(const FirstJobRequest& request) {
  SortedFiles sorted = set_apart_unlike_files(request.patterns, request.delimiter, request.label);
  DataSample sample = sample_data({sorted.patterns, request.delimiter});
  DataGuess guess = guess_data(sample, request.label);
  FirstJob job;
  for (const UnlikeFile& file : sorted.unlike) {
    job.warnings.push_back(fmt::format("{} is left out: {}", printable(file.path), file.cause));
  }
  FileRoles files{.train = sorted.patterns};
  // An event log is split by time, and its reader takes rows that are too wide for a table.
  if (!guess.is_event_log()) {
    files = roles_by_name(sorted.patterns);
    if (files.train != sorted.patterns) {
      // The columns must suit the held-out files too, but only the training rows count.
      sorted = set_apart_unlike_files(all_patterns(files), request.delimiter, request.label);
      sample = sample_data({all_patterns(files), request.delimiter});
      sample.rows_at_least = sample_data({files.train, request.delimiter}).rows_at_least;
      guess = guess_data(sample, request.label);
    }
    leave_out_partial_columns(sorted, sample, guess);
    std::ranges::copy(files.warnings, std::back_inserter(job.warnings));
    std::ranges::copy(sample.warnings, std::back_inserter(job.warnings));
  }
  require(guess.doubt.empty(), "{}: cannot tell which column to predict: {}. Name it with --label COLUMN",
          sample.name, guess.doubt);
  std::ranges::copy(guess.warnings, std::back_inserter(job.warnings));
  job.toml = guess.is_event_log() ? event_job(sample, *guess.events, source_keys(files, request.delimiter))
                                  : ranking_job(sample, guess, files, request.delimiter);
  return job;
}

}  // namespace shoal
