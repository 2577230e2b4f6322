#include "shoal/engine/plan/plan_text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "shoal/engine/text_table.h"
#include "shoal/framework/device.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string size_text(const Json& bytes) {
  return bytes == 0 ? "-" : describe_bytes(bytes.get<Index>());
}

std::string section(std::string_view title, const std::vector<Row>& rows) {
  return fmt::format("\n{}\n{}\n", title, text_table(rows, 2));
}

std::string describe_tables(const Json& tables) {
  std::vector<Row> rows{{"name", "sharding", "rows", "by", "on a rank", "on its host"}};
  for (const Json& table : tables) {
    rows.push_back({text_of(table["name"]),
                    text_of(table["sharding"]) + (table["chosen"] == true ? " (auto)" : ""),
                    text_of(table["rows"]), text_of(table["rows_from"]), size_text(table["bytes_per_rank"]),
                    size_text(table["host_bytes_per_rank"])});
  }
  return section("Tables", rows);
}

std::string work_of(const Json& node) {
  if (node["kind"] == "collective") {
    return fmt::format("{}, backward {}", text_of(node["forward"]), text_of(node["backward"]));
  }
  if (node["kind"] != "layer") {
    return text_of(node["kind"]);
  }
  Row split;
  for (const Json& parameter : node.value("parameters", Json::array())) {
    if (parameter["placement"] != "R") {
      const std::string name = text_of(parameter["name"]).substr(text_of(node["name"]).size() + 1);
      split.push_back(name + " " + text_of(parameter["placement"]));
    }
  }
  return fmt::format("{}", fmt::join(split, ", "));
}

std::string describe_graph(const Json& rank) {
  std::vector<Row> rows{{"chunk", "node", "output", "width", "bytes a step", ""}};
  for (const Json& node : rank["graph"]) {
    rows.push_back({text_of(node["chunk"]), text_of(node["name"]), text_of(node.value("placement", Json(""))),
                    text_of(node.value("width", Json(""))), size_text(node["bytes_per_step"]),
                    work_of(node)});
  }
  return section(
      fmt::format("Stage {}, as rank {} runs it", text_of(rank["coordinate"].front()), text_of(rank["rank"])),
      rows);
}

std::string describe_memory(const Json& ranks) {
  std::vector<Row> rows{{"rank", "total"}};
  for (const auto& part : ranks.front()["memory"].items()) {
    rows.front().push_back(part.key());
  }
  for (const Json& rank : ranks) {
    Row& row = rows.emplace_back(Row{text_of(rank["rank"]), size_text(rank["memory_bytes"])});
    std::ranges::transform(rank["memory"], std::back_inserter(row), size_text);
  }
  return section("Memory in training", rows);
}

std::string describe_traffic(const Json& ranks) {
  std::vector<Row> rows{{"rank", "tables sent", "pipeline sent", "data reduced", "data sent",
                         "tensor reduced", "tensor sent", "expert sent", "buckets"}};
  for (const Json& rank : ranks) {
    const Json& bytes = rank["bytes_per_step"];
    rows.push_back({text_of(rank["rank"]), size_text(bytes["tables"]["sent"]),
                    size_text(bytes["pipeline"]["sent"]), size_text(bytes["data"]["reduced"]),
                    size_text(bytes["data"]["sent"]), size_text(bytes["tensor"]["reduced"]),
                    size_text(bytes["tensor"]["sent"]), size_text(bytes["expert"]["sent"]),
                    text_of(rank["buckets"])});
  }
  return section("Bytes in a step", rows);
}

std::string describe_projection(const Json& projection) {
  Row parts;
  for (const auto& part : projection["parts_ms"].items()) {
    parts.push_back(fmt::format("{} {:.3g}", part.key(), part.value().get<double>()));
  }
  Row speeds;
  for (const auto& speed : projection["cluster"].items()) {
    speeds.push_back(fmt::format("{} = {:g}", speed.key(), speed.value().get<double>()));
  }
  return fmt::format(
      "\nProjected, not measured: {:.3g} ms a step ({}), or {:.3g} samples/s\n  with [cluster] {}",
      projection["step_ms"].get<double>(), fmt::join(parts, ", "), projection["samples_per_s"].get<double>(),
      fmt::join(speeds, ", "));
}

}  // namespace

std::string describe_plan(const Json& plan) {
  const Json& mesh = plan["mesh"];
  const std::string experts = mesh["expert"] == 1 ? "" : " x expert " + text_of(mesh["expert"]);
  std::string text = fmt::format(
      "Mesh: pipeline {} x data {}{} x tensor {}, on {} in {}; batch_size {}, micro_batches {}; "
      "from a sample of {} batches\nEach rank below stands for all that divide the batch with it. "
      "Along the tensor axis, R is a copy, S(d) a share of dim d, and P a term of a sum.\n",
      text_of(mesh["pipeline"]), text_of(mesh["data"]), experts, text_of(mesh["tensor"]),
      text_of(plan["device"]), text_of(plan["precision"]), text_of(plan["batch_size"]),
      text_of(plan["micro_batches"]), text_of(plan["sampled_batches"]));
  text += describe_tables(plan["tables"]);
  for (const Json& rank : plan["ranks"]) {
    text += rank["coordinate"].back() == 0 ? describe_graph(rank) : "";
  }
  return text + describe_memory(plan["ranks"]) + describe_traffic(plan["ranks"]) +
         describe_projection(plan["projection"]);
}

}  // namespace shoal
