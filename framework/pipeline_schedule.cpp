#include "shoal/framework/pipeline_schedule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <limits>
#include <numeric>
#include <optional>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Task = PipelineSchedule::Task;
using SegmentTime = PipelineSchedule::SegmentTime;

// When the tasks that have run ended.
class Timeline {
 public:
  Timeline(std::span<const SegmentTime> times, Index micro_batches)
      : times_(times), ends_(2 * times.size() * micro_batches) {}

  // Returns when the task ends, or nothing if the one that it reads has not run.
  std::optional<double> run(const Task& task, double stage_is_free) {
    const std::optional<double> arrival = input_arrives(task);
    if (arrival) {
      const SegmentTime& time = times_[task.segment];
      end_of(task) = std::max(stage_is_free, *arrival) + (task.is_backward ? time.backward : time.forward);
    }
    return end_of(task);
  }

 private:
  std::optional<double>& end_of(const Task& task) {
    return ends_[2 * (task.micro_batch * count_of(times_) + task.segment) + (task.is_backward ? 1 : 0)];
  }

  std::optional<double> input_arrives(const Task& task) {
    const int neighbour = task.segment + (task.is_backward ? 1 : -1);
    if (neighbour < 0) {
      return 0;
    }
    if (neighbour == count_of(times_)) {
      return end_of({false, task.segment, task.micro_batch});
    }
    const std::optional<double> sent = end_of({task.is_backward, neighbour, task.micro_batch});
    return sent ? std::optional(*sent + times_[std::min(neighbour, task.segment)].link) : std::nullopt;
  }

  std::span<const SegmentTime> times_;
  std::vector<std::optional<double>> ends_;
};

}  // namespace

std::vector<Extent> cut_into_segments(std::span<const double> costs, Index count) {
  const Index layers = count_of(costs);
  require(count >= 1 && count <= layers, "{} layers cannot be cut into {} segments", layers, count);
  for (Index layer = 0; layer < layers; ++layer) {
    ensure(std::isfinite(costs[layer]) && costs[layer] >= 0, "layer {} has a cost of {}", layer,
           costs[layer]);
  }
  std::vector<double> before(layers + 1);
  std::partial_sum(costs.begin(), costs.end(), before.begin() + 1);

  // The best cut of the first `end` layers into `made` segments.
  struct Cut {
    double dearest = std::numeric_limits<double>::infinity();
    Index last_begin = 0;
  };
  std::vector<std::vector<Cut>> best(count + 1, std::vector<Cut>(layers + 1));
  best[0][0].dearest = 0;
  for (Index made = 1; made <= count; ++made) {
    for (Index end = made; end <= layers; ++end) {
      Cut& cut = best[made][end];
      // A longer last segment cannot help once it is itself too dear.
      for (Index begin = end - 1; begin >= made - 1 && before[end] - before[begin] < cut.dearest; --begin) {
        const double dearest = std::max(best[made - 1][begin].dearest, before[end] - before[begin]);
        if (dearest < cut.dearest) {
          cut = {dearest, begin};
        }
      }
    }
  }

  std::vector<Extent> segments(count);
  for (Index made = count, end = layers; made > 0; --made) {
    segments[made - 1] = {best[made][end].last_begin, end};
    end = segments[made - 1].begin;
  }
  return segments;
}

PipelineSchedule::PipelineSchedule(int stages, int chunks, Index micro_batches)
    : stages_(stages), chunks_(chunks), micro_batches_(micro_batches) {
  require(stages >= 1 && chunks >= 1 && micro_batches >= 1,
          "a pipeline needs a stage, a chunk and a micro-batch; found {}, {} and {}", stages, chunks,
          micro_batches);
  require(chunks == 1 || stages >= 2, "{} chunks need at least two stages to interleave", chunks);
}

std::vector<Task> PipelineSchedule::tasks(int stage) const {
  require(stage >= 0 && stage < stages_, "a pipeline of {} stages has no stage {}", stages_, stage);
  // Micro-batches go through each chunk in groups, one for each stage. A short last group is planned as a
  // full one and its surplus left out, which cannot make any task wait longer.
  const Index turns = round_up(micro_batches_, stages_) * chunks_;
  std::vector<Task> result;
  const auto add = [&](bool is_backward, Index turn) {
    const auto lap = static_cast<int>(turn / stages_ % chunks_);
    const Index micro_batch = turn / segments() * stages_ + turn % stages_;
    if (micro_batch < micro_batches_) {
      const int chunk = is_backward ? chunks_ - 1 - lap : lap;
      result.push_back({is_backward, chunk * stages_ + stage, micro_batch});
    }
  };
  // Interleaved stages pass messages more often, so they run further ahead to hide them.
  const Index later_stages = stages_ - 1 - stage;
  const Index lead = chunks_ == 1 ? later_stages : 2 * later_stages + Index{chunks_ - 1} * stages_;
  for (Index turn = 0; turn < turns + lead; ++turn) {
    if (turn < turns) {
      add(false, turn);
    }
    if (turn >= lead) {
      add(true, turn - lead);
    }
  }
  return result;
}

std::optional<Task> PipelineSchedule::reader_of(const Task& task) const {
  const int segment = task.segment + (task.is_backward ? -1 : 1);
  if (segment < 0 || segment == segments()) {
    return {};
  }
  return Task{task.is_backward, segment, task.micro_batch};
}

std::vector<PipelineSchedule::Turn> PipelineSchedule::turns(int stage) const {
  std::vector<std::deque<Task>> waiting;
  for (int other = 0; other < stages_; ++other) {
    const std::vector<Task> all = tasks(other);
    waiting.emplace_back(all.begin(), all.end());
  }
  // For each segment and direction, the micro-batches whose input is there. They come in order.
  std::vector<std::array<Index, 2>> arrived(segments());
  arrived.front()[0] = arrived.back()[1] = micro_batches_;
  const auto arrivals_for = [&](const Task& task) -> Index& {
    return arrived[task.segment][task.is_backward ? 1 : 0];
  };

  std::vector<Turn> result;
  for (Index left = 2 * micro_batches_ * segments(); left > 0;) {
    std::vector<Task> running;
    for (std::deque<Task>& queue : waiting) {
      if (!queue.empty() && queue.front().micro_batch < arrivals_for(queue.front())) {
        running.push_back(queue.front());
        queue.pop_front();
      }
    }
    ensure(!running.empty(), "the stages of the pipeline wait for each other");
    left -= count_of(running);
    result.push_back(turn_of(stage, running));
    for (const Task& task : running) {
      if (const std::optional<Task> reader = reader_of(task)) {
        ++arrivals_for(*reader);
      }
    }
  }
  return result;
}

std::vector<PipelineSchedule::Turn> PipelineSchedule::forward_turns(int stage) const {
  std::vector<Turn> result;
  for (Index micro_batch = 0; micro_batch < micro_batches_; ++micro_batch) {
    for (int segment = 0; segment < segments(); ++segment) {
      result.push_back(turn_of(stage, {{false, segment, micro_batch}}));
    }
  }
  return result;
}

PipelineSchedule::Turn PipelineSchedule::turn_of(int stage, const std::vector<Task>& running) const {
  Turn turn;
  for (const Task& task : running) {
    if (stage_of(task.segment) == stage) {
      turn.task = task;
    }
    if (const std::optional<Task> reader = reader_of(task); reader && stage_of(reader->segment) == stage) {
      turn.arrivals.push_back(*reader);
    }
  }
  return turn;
}

std::vector<Index> PipelineSchedule::in_flight(int stage) const {
  std::vector<Index> now(chunks_);
  std::vector<Index> most(chunks_);
  for (const Task& task : tasks(stage)) {
    const int chunk = chunk_of(task.segment);
    now[chunk] += task.is_backward ? -1 : 1;
    most[chunk] = std::max(most[chunk], now[chunk]);
  }
  return most;
}

double PipelineSchedule::duration(std::span<const SegmentTime> times) const {
  ensure(count_of(times) == segments(), "{} segments have {} times", segments(), times.size());
  struct Stage {
    std::vector<Task> tasks;
    std::size_t done = 0;
    double is_free = 0;
  };
  std::vector<Stage> stages(stages_);
  for (int stage = 0; stage < stages_; ++stage) {
    stages[stage].tasks = tasks(stage);
  }
  Timeline timeline(times, micro_batches_);
  for (Index left = 2 * micro_batches_ * segments(); left > 0;) {
    const Index left_before = left;
    for (Stage& stage : stages) {
      for (; stage.done < stage.tasks.size(); ++stage.done, --left) {
        const std::optional<double> end = timeline.run(stage.tasks[stage.done], stage.is_free);
        if (!end) {
          break;
        }
        stage.is_free = *end;
      }
    }
    ensure(left < left_before, "the stages of the pipeline wait for each other");
  }
  return std::ranges::max_element(stages, {}, &Stage::is_free)->is_free;
}

}  // namespace shoal
