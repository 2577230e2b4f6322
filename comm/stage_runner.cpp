#include "shoal/comm/stage_runner.h"

#include <algorithm>

namespace shoal {

StageRunner::StageRunner(Graph& graph, MeshGroups& groups)
    : graph_(graph),
      stages_(groups.along(kPipelineAxis).device()),
      tensor_ranks_(groups.along(kTensorAxis).size()),
      resharder_(graph.device(), groups.along(kTensorAxis).device()) {
  graph.provide<Links>(*this);
}

const StageRunner::Routine& StageRunner::routine_for(Index micro_batches, bool training) {
  auto found = routines_.find({micro_batches, training});
  if (found == routines_.end()) {
    const PipelineSchedule schedule(stages_.size(), graph_.local().chunks(), micro_batches);
    const int stage = stages_.rank();
    Routine routine = training ? Routine{schedule, schedule.turns(stage), schedule.in_flight(stage)}
                               : Routine{schedule, schedule.forward_turns(stage), {}};
    found = routines_.emplace(std::pair(micro_batches, training), std::move(routine)).first;
  }
  return found->second;
}

void StageRunner::bind(const Batch& batch, bool training) {
  routine_ = &routine_for(count_of(batch.slices), training);
  graph_.bind(batch, training, routine_->in_flight);
}

void StageRunner::run(const Hooks& hooks) {
  const std::vector<PipelineSchedule::Turn>& turns = routine_->turns;
  for (const PipelineSchedule::Turn& turn : turns) {
    if (turn.task) {
      run_task(*turn.task, &turn == &turns.back(), hooks);
    }
    if (&turn == &turns.front() && hooks.first_turn_done) {
      hooks.first_turn_done();
    }
    exchange(turn);
  }
  await_messages();
}

Index StageRunner::message_bytes(const Task& task, bool is_incoming) const {
  const NodeInfo::Kind kind =
      is_incoming == task.is_backward ? NodeInfo::Kind::send : NodeInfo::Kind::receive;
  return graph_.local().message_bytes(kind, routine_->schedule.chunk_of(task.segment), graph_.whole_batch(),
                                      task.micro_batch);
}

StageRunner::Message& StageRunner::take_message(Index bytes) {
  const auto found = std::ranges::find_if(messages_, &Message::is_free);
  Message& message = found != messages_.end() ? *found : messages_.emplace_back(graph_.device());
  message.bytes.resize(bytes);
  message.used = 0;
  message.is_free = false;
  return message;
}

void StageRunner::run_task(const Task& task, bool is_last, const Hooks& hooks) {
  const auto arrived = std::ranges::find(messages_, std::optional(task), &Message::reader);
  incoming_ = arrived != messages_.end() ? &*arrived : nullptr;
  if (incoming_ != nullptr && incoming_->is_under_way) {
    await_messages();
  }
  outgoing_ = routine_->schedule.reader_of(task) ? &take_message(message_bytes(task, false)) : nullptr;

  const int chunk = routine_->schedule.chunk_of(task.segment);
  graph_.select(task.micro_batch);
  if (!task.is_backward) {
    graph_.forward(chunk);
  } else {
    const bool completes = task.micro_batch + 1 == count_of(graph_.whole_batch().slices);
    graph_.backward(chunk, completes ? hooks.gradients_done : nullptr);
  }
  if (task.is_backward && !is_last) {
    graph_.device().join(Stream::tables);  // A loss may be reading this micro-batch's values there.
  }
  if (incoming_ != nullptr) {
    incoming_->reader.reset();
    incoming_->is_free = true;
  }
}

void StageRunner::exchange(const PipelineSchedule::Turn& turn) {
  const PipelineSchedule& schedule = routine_->schedule;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  const auto post = [](Message& message, int peer, std::vector<Transfer>& transfers) {
    message.is_under_way = true;
    transfers.push_back({peer, message.bytes.data(), message.bytes.size()});
  };
  if (const std::optional<Task> reader = turn.task ? schedule.reader_of(*turn.task) : std::nullopt) {
    post(*outgoing_, schedule.stage_of(reader->segment), sends);
  }
  for (const Task& reader : turn.arrivals) {
    Message& message = take_message(message_bytes(reader, true));
    message.reader = reader;
    post(message, schedule.stage_of(reader.segment + (reader.is_backward ? 1 : -1)), receives);
  }
  if (!sends.empty() || !receives.empty()) {
    graph_.device().branch(Stream::pipeline, [&] { stages_.exchange(sends, receives); });
  }
}

void StageRunner::await_messages() {
  graph_.device().join(Stream::pipeline);
  for (Message& message : messages_) {
    if (std::exchange(message.is_under_way, false)) {
      message.is_free = !message.reader;
    }
  }
}

void StageRunner::reshard(Placement from, Placement to, Index width, const Tensor& piece,
                          const GradTensor& result) {
  auto plan = std::ranges::find_if(plans_, [&](const ReshardPlan& known) {
    return along_tensor(known.from) == from && along_tensor(known.to) == to;
  });
  if (plan == plans_.end()) {
    plan = plans_.insert(plans_.end(), plan_along_axis(tensor_ranks_, from, to));
  }
  resharder_.run(*plan, std::array{piece.rows, width}, piece, result);
}

std::byte* StageRunner::incoming(Index bytes) {
  return incoming_->bytes.data() + std::exchange(incoming_->used, incoming_->used + bytes);
}

std::byte* StageRunner::outgoing(Index bytes) {
  return outgoing_->bytes.data() + std::exchange(outgoing_->used, outgoing_->used + bytes);
}

}  // namespace shoal
