#include "shoal/engine/usage.h"

#include <nlohmann/json.hpp>

#include "shoal/io/durable_file.h"

namespace shoal {

MeshTraffic MeshTraffic::of(MeshGroups& groups) {
  MeshTraffic traffic;
  traffic.tables() = groups.all().traffic();
  for (const int axis : {kPipelineAxis, kDataAxis, kTensorAxis}) {
    traffic.along(axis) = groups.along(axis).traffic();
  }
  return traffic;
}

nlohmann::ordered_json MeshTraffic::to_json(Index steps) const {
  nlohmann::ordered_json json;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const Traffic mean = parts[part] / steps;
    json[kNames[part]] = {{"reduced", mean.reduced}, {"sent", mean.sent}};
  }
  return json;
}

void Usage::count_step(const std::function<void()>& step) {
  const MeshTraffic before = MeshTraffic::of(context_.groups());
  step();
  const MeshTraffic after = MeshTraffic::of(context_.groups());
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
                               {"bytes_per_step", all[rank].traffic.to_json(steps_)}});
    }
    replace_file(file, json.dump(2) + "\n");
  });
}

}  // namespace shoal
