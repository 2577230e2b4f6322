#include "shoal/engine/usage.h"

#include <nlohmann/json.hpp>

#include "shoal/io/durable_file.h"

namespace shoal {

MeshTraffic MeshTraffic::of(Context& context) {
  MeshGroups& groups = context.groups();
  MeshTraffic traffic;
  traffic.tables() = groups.all().traffic();
  for (const int axis : {kPipelineAxis, kDataAxis, kTensorAxis}) {
    traffic.along(axis) = groups.along(axis).traffic();
  }
  traffic.along(kDataAxis) += context.expert_copies().traffic();
  traffic.experts() = context.expert_group().traffic();
  return traffic;
}

MeshTraffic& MeshTraffic::operator+=(const MeshTraffic& other) {
  for (std::size_t part = 0; part < parts.size(); ++part) {
    parts[part] += other.parts[part];
  }
  return *this;
}

MeshTraffic MeshTraffic::operator/(Index count) const {
  MeshTraffic mean = *this;
  for (Traffic& part : mean.parts) {
    part = part / count;
  }
  return mean;
}

Index MeshTraffic::total_bytes() const {
  Index bytes = 0;
  for (const Traffic& part : parts) {
    bytes += part.sent + part.reduced;
  }
  return bytes;
}

nlohmann::ordered_json MeshTraffic::to_json() const {
  nlohmann::ordered_json json;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    json[kNames[part]] = {{"reduced", parts[part].reduced}, {"sent", parts[part].sent}};
  }
  return json;
}

void Usage::count_step(const std::function<void()>& step) {
  const MeshTraffic before = MeshTraffic::of(context_);
  step();
  const MeshTraffic after = MeshTraffic::of(context_);
  for (std::size_t part = 0; part < after.parts.size(); ++part) {
    mine_.traffic.parts[part] += after.parts[part] - before.parts[part];
  }
  mine_.memory_bytes = std::max(mine_.memory_bytes, context_.device().live_bytes());
  ++steps_;
}

void Usage::write(const std::filesystem::path& file) const {
  if (steps_ == 0) {
    return;
  }
  const std::vector<Figures> all = all_gather(context_.ranks(), mine_);
  on_first_rank(context_.ranks(), [&] {
    nlohmann::ordered_json json{{"steps", steps_}};
    for (int rank = 0; rank < count_of(all); ++rank) {
      json["ranks"].push_back({{"rank", rank},
                               {"coordinate", context_.groups().mesh().coordinate(rank)},
                               {"memory_bytes", all[rank].memory_bytes},
                               {"bytes_per_step", (all[rank].traffic / steps_).to_json()}});
    }
    replace_file(file, json.dump(2) + "\n");
  });
}

}  // namespace shoal
