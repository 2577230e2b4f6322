// Which stage of a pipeline runs which layers, and in what order.
#pragma once

#include <compare>
#include <optional>
#include <span>
#include <vector>

#include "shoal/framework/extent.h"

namespace shoal {

// Cuts layers into `count` consecutive segments, none empty, so that the dearest costs as little as it can.
std::vector<Extent> cut_into_segments(std::span<const double> costs, Index count);

// One forward and one backward in turn (1F1B), after each stage has filled. With v chunks a stage, the
// segments go round the stages v times. That divides the idle time by v, if the stages divide the
// micro-batches.
class PipelineSchedule {
 public:
  struct Task {
    bool is_backward = false;
    int segment = 0;
    Index micro_batch = 0;

    auto operator<=>(const Task&) const = default;
  };

  // A stage runs a task, if one is ready, and then exchanges messages with its neighbours.
  struct Turn {
    std::optional<Task> task;
    std::vector<Task> arrivals;  // Whose input it receives.
  };

  struct SegmentTime {
    double forward = 0;
    double backward = 0;
    double link = 0;  // To the next segment, or back from it.
  };

  PipelineSchedule(int stages, int chunks, Index micro_batches);

  int segments() const { return stages_ * chunks_; }
  int stage_of(int segment) const { return segment % stages_; }
  int chunk_of(int segment) const { return segment / stages_; }

  // A segment takes its micro-batches in rising order both ways, so gradients add up as they do on one rank.
  std::vector<Task> tasks(int stage) const;
  // The same tasks in turns, of which all stages have equally many. A task's result is sent and received in
  // its own turn, so no stage can wait for ever, even if every exchange holds it up.
  std::vector<Turn> turns(int stage) const;
  // Forward alone, with one micro-batch at a time in the pipeline.
  std::vector<Turn> forward_turns(int stage) const;
  // The task of another segment that reads this one's result, if any.
  std::optional<Task> reader_of(const Task& task) const;
  // For each chunk, the most forwards whose backward is still to come; each holds a segment's activations.
  std::vector<Index> in_flight(int stage) const;
  // Of a step, if each task starts once its stage is free and its input has arrived.
  double duration(std::span<const SegmentTime> times) const;

 private:
  Turn turn_of(int stage, const std::vector<Task>& running) const;

  int stages_;
  int chunks_;
  Index micro_batches_;
};

}  // namespace shoal
