#pragma once

#include <deque>

#include "shoal/comm/group.h"
#include "shoal/comm/resharder.h"
#include "shoal/framework/graph.h"
#include "shoal/framework/pipeline_schedule.h"

namespace shoal {

// Runs a rank's graph over the micro-batches of a batch, in the turns of its stage, and carries its messages.
// On a GPU they travel beside the passes that do not need them.
class StageRunner final : public Links {
 public:
  struct Hooks {
    std::function<void()> first_turn_done;  // At the same point of every rank's collectives.
    std::function<void(int node)> gradients_done;
  };

  // Both must outlive it.
  StageRunner(Graph& graph, MeshGroups& groups);

  // Host work, in place of the graph's.
  void bind(const Batch& batch, bool training);
  // Collective over the mesh. Forward, and in training backward.
  void run(const Hooks& hooks = {});

  void reshard(Placement from, Placement to, Index width, const Tensor& piece,
               const GradTensor& result) override;
  std::byte* incoming(Index bytes) override;
  std::byte* outgoing(Index bytes) override;

 private:
  using Task = PipelineSchedule::Task;

  struct Routine {
    PipelineSchedule schedule;
    std::vector<PipelineSchedule::Turn> turns;
    std::vector<Index> in_flight;
  };

  struct Message {
    explicit Message(Device& device) : bytes(device) {}

    Array<std::byte> bytes;
    Index used = 0;
    bool is_free = true;
    bool is_under_way = false;
    std::optional<Task> reader;  // Of one that has been received.
  };

  const Routine& routine_for(Index micro_batches, bool training);
  Index message_bytes(const Task& task, bool is_incoming) const;
  Message& take_message(Index bytes);
  void run_task(const Task& task, bool is_last, const Hooks& hooks);
  void exchange(const PipelineSchedule::Turn& turn);
  void await_messages();

  Graph& graph_;
  Communicator& stages_;
  Index tensor_ranks_;
  Resharder resharder_;
  std::deque<ReshardPlan> plans_;
  std::map<std::pair<Index, bool>, Routine> routines_;
  const Routine* routine_ = nullptr;
  std::deque<Message> messages_;
  Message* incoming_ = nullptr;
  Message* outgoing_ = nullptr;
};

}  // namespace shoal
