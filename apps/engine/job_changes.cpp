// Which keys may differ between a job and the checkpoint that it uses.
#include <algorithm>
#include <array>

#include "shoal/engine/job.h"
#include "shoal/framework/error.h"
#include "shoal/io/column_options.h"

namespace shoal {
namespace {

bool is_cut_off(std::string_view key) {
  return key == "data.test_from" || key == "data.validation_from";
}

// These say where rows live, how they learn and which ids may come and go, and leave what is saved its
// meaning.
bool is_free_table_key(std::string_view key) {
  constexpr std::array kFree{"optimizer",   "sharding",    "wire",         "cache_rows",
                             "start_from",  "admit_count", "sketch_bytes", "evict_after",
                             "evict_every", "max_rows",    "on_full",      "expected_rows"};
  const std::size_t after_name = key.find('.', std::string_view("tables.").size());
  return after_name != std::string_view::npos && std::ranges::any_of(kFree, [&](const char* name) {
           return is_under(key.substr(after_name + 1), name);
         });
}

// Files and their format may change on a resume, since it compares the data themselves.
bool is_fixed(std::string_view key, Reuse reuse) {
  // It trades time for memory, and changes no result.
  if (is_under(key, "layers") && key.ends_with(".recompute")) {
    return false;
  }
  if (is_under(key, "layers") || (is_under(key, "tables") && !is_free_table_key(key))) {
    return true;
  }
  if (key == "data.kind" || decides_column_meaning(key)) {
    return true;
  }
  // These decide which events were trained on; the first two by ordering ties.
  if (key == "seed" || key == "data.ties" || key == "data.candidates") {
    return true;
  }
  if (is_cut_off(key)) {
    return reuse != Reuse::carry_on;
  }
  return reuse != Reuse::evaluate &&
         (key == "data.max_history" || key == "data.stride" || key == "data.hold_out_validation" ||
          key == "data.validation_fraction" || key == "train.shuffle" || key == "train.shuffle_window");
}

}  // namespace

bool JobChange::affects_evaluation() const {
  return is_under(key, "eval") || is_under(key, "data.test");
}

bool JobChange::moves_cut_off() const {
  return is_cut_off(key);
}

std::vector<JobChange> compare_jobs(const Options& job, const Options& saved, Reuse reuse) {
  const auto shown = [](const std::string& value) {
    return value.empty() ? "not set" : value;
  };
  std::vector<JobChange> changes;
  for (const Options::Difference& difference : job.differences(saved)) {
    // A key that was added since the checkpoint was written has the default that it then had in effect.
    if (difference.theirs.empty() && difference.mine_is_fallback) {
      continue;
    }
    // Jobs used to be saved with a header that is now found from the file.
    if (difference.key == "data.header" && difference.mine.empty() && difference.theirs == "true") {
      continue;
    }
    const std::string change = fmt::format("{} is {}, but was {} in the checkpoint", difference.key,
                                           shown(difference.mine), shown(difference.theirs));
    require(!is_fixed(difference.key, reuse), "{}; {}", change,
            reuse != Reuse::evaluate ? "a resumed run keeps its model and its data"
                                     : "evaluation keeps the model and the order of its events");
    changes.push_back({difference.key, change});
  }
  return changes;
}

}  // namespace shoal
