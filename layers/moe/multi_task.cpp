#include "shoal/layers/moe/multi_task.h"

#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/mlp.h"
#include "shoal/layers/moe/mix.h"

namespace shoal {
namespace {

constexpr Index kMostTasks = 64;
constexpr Index kMostExperts = 256;  // Of a level.
constexpr Index kMostLevels = 8;
constexpr const char* kShared = "shared";

std::vector<std::string> read_tasks(Options& options) {
  std::vector<std::string> tasks = options.texts("tasks");
  const std::string where = options.where("tasks");
  require(!tasks.empty() && count_of(tasks) <= kMostTasks, "{}: expected 1 to {} names", where, kMostTasks);
  for (const std::string& task : tasks) {
    require_plain_name(task, where);
    require(task != kShared, "{}: the name '{}' is that of the experts which all tasks use", where, task);
    require(std::ranges::count(tasks, task) == 1, "{}: '{}' is listed twice", where, task);
  }
  return tasks;
}

// A stream is the input of a task's experts and gate. The shared one comes last.
class Levels {
 public:
  Levels(LayerSpec& spec, Index task_experts, Index shared_experts)
      : spec_(spec),
        names_(read_tasks(spec.options)),
        tasks_(count_of(names_)),
        expert_(spec.options),
        task_experts_(task_experts),
        shared_experts_(shared_experts) {
    expert_.dropout_rate = spec.rate("dropout");
    require(tasks_ * task_experts + shared_experts <= kMostExperts, "{}: a level has at most {} experts",
            spec.options.where(), kMostExperts);
    names_.emplace_back(kShared);
    streams_.assign(names_.size(), joined_inputs(spec));
  }

  // Its nodes are under `stem`.
  void add(const std::string& stem, bool is_last) {
    const Value outputs = add_experts(stem);
    const Extent shared{tasks_ * task_experts_, tasks_ * task_experts_ + shared_experts_};
    for (Index stream = 0; stream < tasks_ + (is_last ? 0 : 1); ++stream) {
      const Extent own = stream < tasks_ ? Extent{stream * task_experts_, (stream + 1) * task_experts_}
                                         : Extent{0, shared.begin};
      const Index members = own.size() + shared.size();
      const LayerSpec part = under(stem, names_[stream], {});
      const Value x = streams_[stream];
      const Value logits = part.add_part<Linear>(
          "gate", {x},
          Linear::Config{members, Initializer::xavier_uniform(spec_.graph.info(x).width, members)});
      streams_[stream] =
          part.add_part<Mix>("mix", {logits, outputs}, expert_.dims.back(), Mix::Members{own, shared});
    }
  }

  Value finish() {
    for (Index task = 0; task < tasks_; ++task) {
      spec_.outputs[names_[task]] = streams_[task];
    }
    return streams_.front();
  }

 private:
  LayerSpec under(const std::string& stem, std::string_view part, std::vector<Value> inputs) const {
    return {spec_.graph, fmt::format("{}.{}", stem, part), std::move(inputs), spec_.options};
  }

  // Returns their outputs side by side.
  Value add_experts(const std::string& stem) const {
    std::vector<Value> outputs;
    for (Index stream = 0; stream <= tasks_; ++stream) {
      for (Index expert = 0; expert < (stream < tasks_ ? task_experts_ : shared_experts_); ++expert) {
        outputs.push_back(
            add_mlp(under(stem, fmt::format("{}.{}", names_[stream], expert), {streams_[stream]}),
                    streams_[stream], expert_));
      }
    }
    return joined_inputs(under(stem, kShared, std::move(outputs)));
  }

  LayerSpec& spec_;
  std::vector<std::string> names_;
  Index tasks_;
  MlpConfig expert_;
  Index task_experts_, shared_experts_;
  std::vector<Value> streams_;
};

}  // namespace

Value make_mmoe(LayerSpec& spec) {
  Levels levels(spec, 0, spec.options.integer("experts", {}, {1, kMostExperts}));
  levels.add(spec.name, true);
  return levels.finish();
}

Value make_ple(LayerSpec& spec) {
  const Index count = spec.options.integer("levels", 2, {1, kMostLevels});
  const Index task_experts = spec.options.integer("task_experts", 1, {1, kMostExperts});
  Levels levels(spec, task_experts, spec.options.integer("shared_experts", 1, {1, kMostExperts}));
  for (Index level = 0; level < count; ++level) {
    levels.add(fmt::format("{}.{}", spec.name, level), level + 1 == count);
  }
  return levels.finish();
}

}  // namespace shoal
