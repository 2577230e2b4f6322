#include "shoal/engine/context.h"

namespace shoal {

Context::Context(Communicator& ranks, Device& device, const MeshKeys& keys)
    : ranks_(ranks),
      device_(device),
      groups_(ranks, keys.mesh_of(ranks.size()), device),
      expert_group_(data_group().part(static_cast<int>(keys.expert), 1, device)),
      expert_copies_(
          data_group().part(data_group().size() / expert_group_.size(), expert_group_.size(), device)) {
  replicas_ = {data_group().size(), all_gather(ranks, data_group().rank())};
}

Context::Context(Communicator& alone, Device& cpu, Rehearsal rehearsal) : Context(alone, cpu) {
  rehearsal_ = rehearsal;
  replicas_.shares = rehearsal.shares;
}

bool Context::is_last_stage() {
  const Group& stages = groups_.along(kPipelineAxis);
  return stages.rank() + 1 == stages.size();
}

bool Context::speaks_for_share() {
  return is_last_stage() && speaks_for_stage();
}

void Context::await() {
  groups_.all().device().await();
}

void Context::warn(const std::vector<std::string>& warnings) const {
  if (!is_first()) {
    return;
  }
  for (const std::string& warning : warnings) {
    fmt::print(stderr, "shoal: warning: {}\n", warning);
  }
}

}  // namespace shoal
